// Ends a call in each way that the example's client must tell apart.
import { NotApplied, Run } from "../../examples/node/client.mjs";

const endings = {
  plain: () => "fine",
  huge: () => "x".repeat(2_000_000),
  bigint: () => 1n,
  rejected: () => Promise.reject(new NotApplied("No.")),
  timeout: () => Promise.reject(new Error("\ud800 timed out")),
};
let calls = 0;
const tool = {
  name: "probe",
  traits: { eager: true },
  keys: (args) => [`probe:${args.case}`],
  call: ({ args }) => (calls++, endings[args.case]()),
};

const run = await Run.open("outcomes");
const [a, b] = [await run.branch("a"), await run.branch("b")];
await Promise.allSettled(Object.keys(endings).map((name) => run.call(a, tool, { case: name })));
const shared = await run.call(b, tool, { case: "plain" });
const repeat = await run.call(b, tool, { case: "plain" }).catch((refusal) => refusal.name);
console.log(JSON.stringify({ run: run.id, shared, calls, repeat }));
