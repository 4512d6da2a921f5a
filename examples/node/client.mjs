// A client of the wire protocol in docs/protocol.md, for Node 20, with no dependencies.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const { QUIESCE_URL, QUIESCE_TOKEN } = process.env;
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
    await run.ask({ op: "open", name });
    const beat = () => run.ask({ op: "heartbeat", calls: [...run.inside] }).catch(console.error);
    run.heart = setInterval(beat, run.timeout / 6).unref();
    return run;
  }

  /** Every command may be sent twice, so this asks until it has an answer. */
  async ask(command) {
    for (; ; await sleep(50)) {
      const sentAt = performance.now();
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
    let report = { outcome: "not_issued" };
    this.inside.add(id);
    try {
      if (performance.now() - gate.sentAt >= this.timeout) throw new NotApplied("The grant took too long to arrive.");
      report = { outcome: "issued_unknown" };
      const result = await tool.call({ id, args });
      report = { outcome: "issued_ok", result: payload(result) };
      return result;
    } catch (error) {
      if (report.outcome === "issued_unknown" && error instanceof NotApplied) report.outcome = "issued_err";
      report.error = String(error);
      throw error;
    } finally {
      await this.ask({ op: "report", effect: id, ...report });
      this.inside.delete(id);
    }
  }

  /** Pick the winner, and wait until the run has ended or needs a person. */
  async select(branch) {
    await this.ask({ op: "select", branch });
    for (; ; await sleep(50)) {
      const run = await this.ask({ op: "watch" });
      if (["reconciling", "committing"].includes(run.status)) continue;
      if (!this.inside.size) clearInterval(this.heart);
      return run;
    }
  }
}
