import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { invalidConfig } from "@blockyard/core";
import { openJournal } from "@blockyard/journal";
import { type ControlClient, connectToRun, controlRequest } from "@blockyard/runtime";
import { expect, onTestFinished, test } from "vitest";
import { ControlServer } from "../packages/runtime/src/control/server.js";
import { tempDir } from "./helpers.js";

const ECHO = controlRequest<unknown, unknown>("echo");
const COUNT = controlRequest<number, string, number>("count");

async function serve() {
  const dir = tempDir();
  const journal = await openJournal(dir);
  const server = new ControlServer();
  const counting = { sent: 0, ended: 0 };
  server.answer(ECHO, (value) => (value === "bad" ? Promise.reject(invalidConfig("Bad, so mend it")) : value));
  server.answer(COUNT, async (most, { send, signal }) => {
    while (counting.sent < most && !signal.aborted) await send(counting.sent++);
    counting.ended++;
    return "counted";
  });
  await server.open(dir);
  onTestFinished(() => {
    server.destroy();
    journal.close();
  });
  const path = join(dir, "control/1/address.json");
  return { dir, server, counting, path, address: JSON.parse(readFileSync(path, "utf8")) };
}

async function call(dir: string): Promise<ControlClient> {
  const client = (await connectToRun(dir)) as ControlClient;
  onTestFinished(() => client.close());
  return client;
}

test.for(["its socket", "the run directory"])(
  "a run is asked through %s, and a stuck client holds up nothing",
  async (way) => {
    const { dir, server, counting, address } = await serve();
    if (way !== "its socket") rmSync(address.socket);
    const [client, stuck] = await Promise.all([call(dir), call(dir)]);
    expect(readdirSync(join(dir, "control/1"))).toHaveLength(way === "its socket" ? 1 : 3);
    const items: number[] = [];
    expect(await client.ask(COUNT, 10, { onItem: (item) => void items.push(item) })).toBe("counted");
    expect(items).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);

    void stuck.ask(COUNT, Infinity, { onItem: () => new Promise(() => {}) });
    await expect.poll(() => counting.sent).toBe(14);
    const large = new Map([["text", "é".repeat(2 ** 20)]]);
    expect(await client.ask(ECHO, large)).toEqual(large);
    expect(counting).toEqual({ sent: 14, ended: 1 });
    stuck.close();
    await expect.poll(() => counting.ended).toBe(2);

    await expect(client.ask(ECHO, "bad")).rejects.toMatchObject({ code: "INVALID_CONFIG", message: "Bad, so mend it" });
    await expect(client.ask(controlRequest("dance"), {})).rejects.toThrow("This run does not take `dance`");
    const never = controlRequest<null, void>("never", 50);
    server.answer(never, () => new Promise(() => {}));
    await expect(client.ask(never, null)).rejects.toThrow("did not answer `never`");
    const cut = expect(client.ask({ ...never, patienceMs: Infinity }, null)).rejects.toMatchObject({ code: "CLOSED" });
    server.destroy();
    await cut;
  },
);

test("only the holder of the key is answered", async () => {
  const { dir, path, address } = await serve();
  expect([path, join(path, "..")].map((one) => statSync(one).mode & 0o777)).toEqual([0o600, 0o700]);
  await once(connect(address.socket).end('{"type":"ask"}\n').resume(), "close");
  writeFileSync(path, JSON.stringify({ ...address, key: "00".repeat(32) }));
  await expect(connectToRun(dir)).rejects.toThrow("does not hold this run's key");
  writeFileSync(path, JSON.stringify(address));
  expect(await (await call(dir)).ask(ECHO, 1)).toBe(1);
});

test("a run that is not live gives no client, and one with no channel says why", async () => {
  const dir = tempDir();
  const journal = await openJournal(dir);
  journal.begin({ workDir: dir });
  await expect(connectToRun(dir)).rejects.toThrow("is an earlier release of Blockyard, which takes no requests");
  journal.close();
  expect(await connectToRun(dir)).toBeUndefined();
});
