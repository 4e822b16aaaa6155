import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Connection } from "../../src/connection/connection.js";
import { Links } from "../../src/coordinator/links.js";

test("results are acknowledged once: with the next run, or else on their own", async () => {
  const [events, received] = [[] as object[], [] as object[]];
  const links = new Links(60_000, {
    event: (event) => events.push(event),
    code: () => ({}) as never,
    areStartsHeard: () => false,
    dropped() {},
  });
  const server = createServer((socket) => links.accept(socket, {} as never));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const socket = connect((server.address() as AddressInfo).port, "127.0.0.1");
  const manager = new Connection<object, object>(socket, { onMessage: (one) => received.push(one), onClose() {} });
  onTestFinished(() => {
    links.close();
    server.close();
  });
  const say = async (message: object) => {
    const before = events.length;
    manager.send(message);
    await expect.poll(() => events.length).toBe(before + 1);
  };
  const run = { type: "run", lane: { id: 1 } as never, attempts: [], startWithinMs: 1 } as const;

  await say({ type: "hello", manager: "m", results: [] });
  await say({ type: "results", sequence: 1 });
  links.send("m", run);
  links.acknowledge();
  links.send("m", run);
  await say({ type: "results", sequence: 2 });
  links.acknowledge();
  await expect.poll(() => received).toEqual([{ ...run, ack: 1 }, run, { type: "ack", sequence: 2 }]);
});
