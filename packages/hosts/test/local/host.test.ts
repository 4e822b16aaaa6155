import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import type { NetworkInterfaceInfo } from "node:os";
import { basename, dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { isAlive, tempDir } from "../../../../tests/helpers.js";
import { chooseAddresses, openListener } from "../../src/listen.js";
import { LocalHost } from "../../src/local/host.js";
import { makeSocketFolder } from "../../src/socket-folder.js";

const host = new LocalHost();

test("a command gives its streams and exit code, in the environment asked for", async () => {
  vi.stubEnv("SLURM_X", "1").stubEnv("MY_SLURM_X", "2");
  onTestFinished(() => void vi.unstubAllEnvs());
  const script = 'echo "$SLURM_X|$MY_SLURM_X|$SLURM_Y"; pwd >&2; exit 3';
  const result = await host.run(["sh", "-c", script], { cwd: "/", dropEnv: "SLURM_.*", env: { SLURM_Y: "3" } });
  expect(result).toEqual({ exitCode: 3, timedOut: false, stdout: "|2|3\n", stderr: "/\n" });
});

test("a timeout ends the command's children too", async () => {
  const { timedOut, exitCode, stdout } = await host.run(["sh", "-c", "sleep 600 & echo $!; wait"], { timeoutMs: 1500 });
  expect({ timedOut, exitCode }).toEqual({ timedOut: true, exitCode: undefined });
  expect(Number(stdout)).toBeGreaterThan(0);
  await expect.poll(() => isAlive(Number(stdout))).toBe(false);
});

test("a missing program and a missing folder are told apart", async () => {
  await expect(host.run(["no-such-program"])).rejects.toMatchObject({ code: "COMMAND_NOT_FOUND" });
  await expect(host.run(["true"], { cwd: "/no/such" })).rejects.toThrow(/folder \/no\/such does not exist/);
});

test("a started process writes to its log and is reaped", async () => {
  const logPath = join(tempDir(), "new/log");
  const pid = await host.start(["sh", "-c", "echo out; echo err >&2"], { logPath });
  await expect.poll(() => existsSync(`/proc/${pid}`)).toBe(false);
  expect(String(await host.readFile(logPath))).toBe("out\nerr\n");
  expect(String(await host.readFile(logPath, { lastBytes: 4 }))).toBe("err\n");
});

test("files are replaced whole, and staged once per content", async () => {
  const dir = tempDir();
  const opened = new LocalHost();
  await opened.open({ runId: "a", runDir: dir, workDir: dir });
  await opened.writeFile(join(dir, "a/key"), "one");
  await opened.writeFile(join(dir, "a/key"), "two", { mode: 0o600 });
  expect(statSync(join(dir, "a/key")).mode & 0o777).toBe(0o600);
  expect(readdirSync(join(dir, "a"))).toEqual(["key"]);
  expect([await opened.readFile(join(dir, "b")), await opened.list(join(dir, "b"))]).toEqual([undefined, []]);
  await expect(opened.writeFile(join(dir, "a/key/x"), "")).rejects.toMatchObject({ code: "STAGING_FAILED" });

  const path = await opened.stage("m.mjs", "é");
  const { ino } = statSync(path);
  expect(statSync(await opened.stage("m.mjs", "é")).ino).toBe(ino);
  expect(await opened.stage("m.mjs", "e")).not.toBe(path);
});

test("a listener removes the socket folders of this machine's dead processes, and no others", async () => {
  const [first, parent] = [tempDir(), tempDir()];
  const [, realm] = basename(makeSocketFolder(first)).split("-");
  const dead = spawnSync("true").pid;
  const kept = [`blockyard-${realm}-${process.ppid}-alive`, `blockyard-elsewhere-${dead}-shared`];
  for (const name of [...kept, `blockyard-${realm}-${dead}-killed`]) {
    mkdirSync(join(parent, name));
    writeFileSync(join(parent, name, "socket"), "");
  }
  const own = basename(makeSocketFolder(parent));
  await expect.poll(() => readdirSync(parent).sort()).toEqual([...kept, own].sort());
});

test("a local listener is a private socket, even under a long TMPDIR", async () => {
  vi.stubEnv("TMPDIR", join(tempDir(), "x".repeat(120)));
  onTestFinished(() => void vi.unstubAllEnvs());
  const listener = await openListener({ network: false }, (socket) => socket.end("hello"));
  const { path } = listener.endpoints[0] as { path: string };
  expect(statSync(dirname(path)).mode & 0o777).toBe(0o700);
  expect(String(await once(connect(path), "data"))).toBe("hello");
  listener.close();
  expect(existsSync(dirname(path))).toBe(false);
});

test("a taken port is passed over if it was only preferred, and is an error if it is the whole range", async () => {
  const options = { network: true, address: "127.0.0.1" };
  const first = await openListener(options, () => {});
  const { port } = first.endpoints[0] as { port: number };
  const second = await openListener(options, () => {}, port);
  onTestFinished(() => [first, second].forEach((listener) => void listener.close()));
  expect(second.endpoints).toEqual([{ host: "127.0.0.1", port: expect.toSatisfy((other) => other !== port) }]);
  await expect(openListener({ ...options, ports: { from: port, to: port } }, () => {})).rejects.toThrow(
    /Widen `ports`/,
  );
});

test("addresses are offered likeliest first, or as chosen", () => {
  const at = (address: string, internal = false): NetworkInterfaceInfo =>
    ({ address, internal, family: address.includes(":") ? "IPv6" : "IPv4" }) as NetworkInterfaceInfo;
  const all = {
    lo: [at("127.0.0.1", true)],
    eth0: [at("fe80::1"), at("fd00::1"), at("10.0.0.1")],
    ib0: [at("10.1.0.1")],
  };
  const choose = (options: object): unknown => chooseAddresses({ network: true, ...options }, all);
  expect(choose({})).toEqual({ offer: ["10.0.0.1", "10.1.0.1", "fd00::1", "127.0.0.1"] });
  expect(choose({ interface: "ib0" })).toEqual({ bind: "10.1.0.1", offer: ["10.1.0.1"] });
  expect(choose({ address: "login-ib" })).toEqual({ offer: ["login-ib"] });
  expect(() => choose({ interface: "hsn0" })).toThrow(/no network interface "hsn0".*ib0 \(10\.1\.0\.1\)/);
});
