// Races two branches from Node. Workers undo the loser and send the winner's message through signed HTTP endpoints.
//
//   export TOOLS_SECRET="whsec_$(openssl rand -base64 32)"
//   quiesce up --tools examples.node.tools     # then set its two variables
//   node examples/node/race.mjs
import { createHmac, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { NotApplied, Run } from "./client.mjs";

const bookings = new Map();
const messages = [];

const reserve = {
  name: "reserve",
  traits: { reversible: true, checkable: true },
  keys: ({ table }) => [`table:${table}`],
  call({ id, args }) {
    if (bookings.has(args.table)) throw new NotApplied("The table is taken.");
    bookings.set(args.table, { guest: args.guest, reference: id });
    return bookings.get(args.table);
  },
  check({ id, args }) {
    const observed = bookings.get(args.table);
    return { finding: !observed ? "absent" : observed.reference === id ? "present" : "changed", observed };
  },
  undo({ id, args }) {
    if (bookings.get(args.table)?.reference !== id) throw new NotApplied("The table was booked again.");
    bookings.delete(args.table);
  },
};
const notify = {
  name: "notify",
  traits: {},
  keys: ({ guest }) => [`inbox:${guest}`],
  call: ({ args }) => messages.push(args.text),
};

function isSigned({ "webhook-id": id, "webhook-timestamp": time, "webhook-signature": signatures = "" }, body) {
  const key = Buffer.from(process.env.TOOLS_SECRET.slice("whsec_".length), "base64");
  const expected = Buffer.from(`v1,${createHmac("sha256", key).update(`${id}.${time}.${body}`).digest("base64")}`);
  const matches = (given) => given.length === expected.length && timingSafeEqual(given, expected);
  return Math.abs(Date.now() / 1000 - time) < 300 && signatures.split(" ").some((one) => matches(Buffer.from(one)));
}

const endpoints = createServer(async (request, response) => {
  try {
    const body = await text(request);
    if (!isSigned(request.headers, body)) return response.writeHead(401).end();
    const { tool, step, effect } = JSON.parse(body);
    response.end(JSON.stringify((await { reserve, notify }[tool][step](effect)) ?? null));
  } catch (error) {
    response.writeHead(error instanceof NotApplied ? 412 : 500).end(error.message);
  }
});
await once(endpoints.listen(process.env.TOOLS_PORT ?? 8100, "127.0.0.1"), "listening");

const run = await Run.open("book-table");
const attempts = [7, 8].map(async (table) => {
  const branch = await run.branch(`table-${table}`);
  await run.call(branch, reserve, { table, guest: "Ada" });
  await run.call(branch, notify, { guest: "Ada", text: `Table ${table} is yours` });
  return branch;
});
const first = await Promise.any(attempts).catch(() => null);
await Promise.allSettled(attempts); // Not needed, but the loser then always has a booking to undo.
const { status, winner } = await run.finish(first);
console.log(JSON.stringify({ run: run.id, status, winner, tables: [...bookings.keys()], messages }));
endpoints.close();
