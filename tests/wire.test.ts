import { randomBytes } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Endpoint, MAX_PAYLOAD_BYTES, PROTOCOL_VERSION, runFiles } from "@blockyard/core/protocol";
import { dialCoordinator } from "@blockyard/runtime/connection";
import type { StartOptions } from "blockyard";
import { execa } from "execa";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { HEARTBEAT } from "../packages/runtime/src/connection/frames.js";
import { processesOf, root, tempDir, writeFiles } from "./helpers.js";
import { expectFile, failureWith, gate, startIn } from "./library-yards.js";
import { changeContact, closedEndpoint, interpose, readContact } from "./wire-relay.js";

async function open(options: StartOptions = {}) {
  const dir = tempDir();
  const runDir = join(dir, "run");
  const yard = await startIn(dir, { runDir, ...options });
  return { dir, runDir, yard };
}

function note(i: number): number {
  process.getBuiltinModule("node:fs").appendFileSync("calls", `${i}\n`);
  return i * 2;
}

test("a socket that is cut again and again loses no task and repeats none", async () => {
  const { dir, runDir, yard } = await open();
  const relay = await interpose(runDir);
  const all = Array.from({ length: 10_000 }, (_, i) => i);
  let attempts = 0;
  yard.on("task", (task) => {
    attempts += task.attempts;
  });
  const tasks = all.map(async (i) => {
    const value = await (i % 50 ? yard.submit(note, [i]) : yard.exec(`echo ${i} >> calls`).then(() => i * 2));
    if (i % 500 === 0) relay.cut();
    return value;
  });
  expect(await Promise.all(tasks)).toEqual(all.map((i) => i * 2));
  const calls = readFileSync(join(dir, "calls"), "utf8").trim().split("\n").map(Number);
  expect(calls.sort((a, b) => a - b)).toEqual(all);
  expect(relay.total).toBeGreaterThan(2);
  expect([attempts, yard.status().blocks.length]).toEqual([all.length, 1]);
});

test("wrong interface: a manager uses the second address when the first is closed", async () => {
  const { runDir, yard } = await open();
  const relay = await interpose(runDir);
  changeContact(runDir, { endpoints: [await closedEndpoint(), relay.endpoint] });
  expect(await yard.submit(() => 1, [])).toBe(1);
});

test("wrong interface: with every address closed, the task's error lists each", async () => {
  const { runDir, yard } = await open();
  const endpoints = [await closedEndpoint(), await closedEndpoint()];
  changeContact(runDir, { endpoints, firstContactMs: 700 });
  const tried = endpoints.map(({ port }) => `127.0.0.1:${port}: connect ECONNREFUSED`).join(".*");
  await expect(yard.submit(() => 1, [])).rejects.toMatchObject(failureWith("BLOCK_FAILED", new RegExp(tried, "s")));
});

test("connection burst: managers that dial a coordinator which does not answer for 5 s all register", async () => {
  const provider = { type: "local", nodesPerBlock: 12, coresPerNode: 1, oversubscribe: true } as const;
  const { runDir, yard } = await open({ executors: { local: { provider } } });
  const relay = await interpose(runDir);
  const resume = relay.stall();
  const task = yard.exec("true");
  await expect.poll(() => relay.total).toBeGreaterThanOrEqual(12);
  await sleep(2500);
  relay.cut();
  await sleep(2500);
  resume();
  await task;
  await expect.poll(() => yard.nodes().length).toBe(12);
  expect(yard.status().blocks.length).toBe(1);
});

test("version mismatch: the manager is refused with both versions and its path, and the run carries on", async () => {
  const { dir, runDir, yard } = await open();
  const running = yard.submit(gate, ["go"]);
  await expectFile(dir, "go.started");
  const bundle = readFileSync(join(root, "dist/manager.mjs"), "utf8");
  writeFiles(dir, { "other.mjs": bundle.replace(`PROTOCOL_VERSION = ${PROTOCOL_VERSION};`, "PROTOCOL_VERSION = 99;") });
  const args = [join(dir, "other.mjs"), "--run-dir", runDir, "--block", yard.status().blocks[0]?.id as string];
  const { exitCode, stderr } = await execa(process.execPath, args, { reject: false });
  expect(exitCode).toBe(1);
  expect(stderr).toMatch(new RegExp(`${dir}/other.mjs.*version 99.*version ${PROTOCOL_VERSION}`));
  writeFiles(dir, { go: "" });
  expect(await running).toBe("go");
});

test("a connection with no key, garbage, an oversized frame or silence is dropped, and disturbs nothing", async () => {
  const { dir, runDir, yard } = await open({ heartbeatTimeout: "4s" });
  const running = yard.submit(gate, ["go"]);
  await expectFile(dir, "go.started");
  const endpoint = readContact(runDir).endpoints[0] as Endpoint;
  const key = Buffer.from(readFileSync(runFiles.key(runDir), "utf8"), "hex");
  const dropped = (socket: Socket, bytes?: Buffer) =>
    new Promise((done) => {
      socket
        .on("error", () => {})
        .on("close", done)
        .resume();
      if (bytes) socket.write(bytes);
    });
  await expect(dialCoordinator(endpoint, randomBytes(32))).rejects.toThrow();
  await Promise.all([
    dropped(connect(endpoint), Buffer.from("GET / HTTP/1.1\r\n\r\n")),
    dropped(await dialCoordinator(endpoint, key), Buffer.from("not a frame")),
    dropped(await dialCoordinator(endpoint, key), Buffer.concat([HEARTBEAT.subarray(0, 2), Buffer.alloc(4, 0xff)])),
    dropped(await dialCoordinator(endpoint, key)),
  ]);
  writeFiles(dir, { go: "" });
  expect([await running, yard.status().blocks.length]).toEqual(["go", 1]);
});

test("the key is in one private file, and in no process listing, environment, script or log", async () => {
  const { dir, runDir, yard } = await open();
  await Promise.all([yard.submit(() => 1, []), yard.exec("true")]);
  const key = readFileSync(runFiles.key(runDir), "utf8");
  const { stdout: environment } = await yard.exec("env");
  const listing = processesOf(dir).map(({ pid, command }) => command + readFileSync(`/proc/${pid}/environ`, "utf8"));
  const files = globSync("**", { cwd: runDir, dot: true });
  expect([key.length, statSync(runFiles.key(runDir)).mode & 0o777]).toEqual([64, 0o600]);
  expect(listing.length).toBeGreaterThan(1);
  expect([environment, ...listing].filter((text) => text.includes(key))).toEqual([]);
  expect(files).toContainEqual(expect.stringMatching(/job\.sh$/));
  expect(files.filter((file) => readFileSync(join(runDir, file), "utf8").includes(key))).toEqual(["key"]);
  expect(readContact(runDir).endpoints).toEqual([{ path: expect.any(String) }]);
});

test("large payload: 256 MiB passes each way on one socket, and more fails alone with its size", async () => {
  const { runDir, yard } = await open({ heartbeatTimeout: "10s" });
  const relay = await interpose(runDir);
  const make = (bytes: number) => new Uint8Array(bytes).fill(7);
  const size = 256 * 2 ** 20;
  const large = await yard.submit(make, [size]);
  expect([large.length, large.at(-1)]).toEqual([size, 7]);
  expect(await yard.submit((bytes) => [bytes.length, bytes.at(-1)], [large])).toEqual([size, 7]);
  const [over, beside] = [yard.submit(make, [MAX_PAYLOAD_BYTES + 2 ** 20]), yard.submit(make, [1])];
  await expect(over).rejects.toMatchObject(failureWith("PAYLOAD_TOO_LARGE", /257 MiB.*limit.*256 MiB/));
  const unsendable = async () => yard.submit((bytes) => bytes.length, [make(MAX_PAYLOAD_BYTES + 2 ** 20)]);
  await expect(unsendable()).rejects.toMatchObject(failureWith("PAYLOAD_TOO_LARGE", /257 ?M.*limit.*256 ?M/));
  expect([(await beside).length, relay.total]).toEqual([1, 1]);
});
