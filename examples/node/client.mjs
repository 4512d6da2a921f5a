// A client of the wire protocol in docs/protocol.md, for Node 20, with no dependencies.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const { QUIESCE_URL, QUIESCE_TOKEN } = process.env;
if (!QUIESCE_URL || !QUIESCE_TOKEN) throw new Error("Set QUIESCE_URL and QUIESCE_TOKEN, as `quiesce up` printed them.");

const random = (bytes) => randomBytes(bytes).toString("hex");
const payload = (value) => ({ json: JSON.stringify(value ?? null) });
const sorted = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** Thrown by a tool that knows that nothing happened. */
export class NotApplied extends Error {}

export class Run {
  id = Date.now().toString(16) + random(8);
  inside = new Set();

  static async open(name) {
    const run = new Run();
    await run.ask({ op: "open", name }, 10_000);
    run.beat().catch(console.error);
    return run;
  }

  async beat() {
    while (!this.decided || this.inside.size) {
      await this.ask({ op: "heartbeat", calls: [...this.inside] });
      await sleep(this.timeout / 6, null, { ref: false });
    }
  }

  /** Every command may be sent twice, so this asks until it has an answer. A call thus never needs withdrawing. */
  async ask(command, patience = Infinity) {
    for (const began = performance.now(); ; await sleep(50)) {
      const sentAt = performance.now();
      if (sentAt - began > patience) throw new Error(`The ledger at ${QUIESCE_URL} cannot be reached.`);
      const response = await fetch(`${QUIESCE_URL}/api/v1/commands`, {
        method: "POST",
        headers: { authorization: `Bearer ${QUIESCE_TOKEN}`, "content-type": "application/json" },
        body: JSON.stringify({ commands: [{ run: this.id, ...command }] }),
        signal: AbortSignal.timeout(10_000),
      }).catch(() => null);
      if (!response || response.status === 429 || response.status >= 500) continue;
      if (!response.ok) throw new Error(`The ledger answered ${response.status}: ${await response.text()}`);
      const body = await response.json().catch(() => null);
      if (!body) continue;
      const [answer] = body.answers;
      this.timeout = body.heartbeat_timeout * 1000;
      if (answer.answer === "refused") throw Object.assign(new Error(answer.message), { name: answer.error });
      if (answer.answer !== "pending") return { ...answer, sentAt };
      if (answer.awaits) command = { ...command, awaits: answer.awaits };
    }
  }

  async branch(name) {
    return (await this.ask({ op: "fork", name })).branch;
  }

  async call(branch, tool, args) {
    const id = `${this.id}-${random(8)}`;
    const digest = createHash("sha256").update(JSON.stringify([tool.name, args], sorted)).digest("hex");
    const what = { tool: tool.name, version: 1, traits: tool.traits, keys: tool.keys(args), digest };
    const gate = await this.ask({ op: "call", branch, id, args: payload(args), ...what });
    if (gate.answer !== "granted") {
      await this.ask({ op: "confirm", branch, effect: gate.effect });
      return gate.answer === "shared" ? JSON.parse(gate.result) : "Queued, not done. Do not repeat it.";
    }
    if (performance.now() - gate.sentAt >= this.timeout) {
      await this.report(id, "not_issued");
      throw new NotApplied("The grant took too long to arrive.");
    }
    this.inside.add(id);
    try {
      const result = await tool.call({ id, args });
      await this.report(id, "issued_ok", () => ({ result: payload(result) }));
      return result;
    } catch (error) {
      await this.report(id, error instanceof NotApplied ? "issued_err" : "issued_unknown", () => ({ error: `${error}` }));
      throw error;
    }
  }

  /** A result or a message that cannot be stored must not lose the outcome. */
  async report(effect, outcome, details = () => ({})) {
    try {
      await this.ask({ op: "report", effect, outcome, ...details() });
    } catch {
      await this.ask({ op: "report", effect, outcome });
    } finally {
      this.inside.delete(effect);
    }
  }

  /** Pick the winner, or none, and wait until the run has ended or needs a person. */
  async finish(branch) {
    await this.ask(branch ? { op: "select", branch } : { op: "abort" });
    this.decided = true;
    return this.ask({ op: "watch" });
  }
}
