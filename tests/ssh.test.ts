import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { shellJoin, shellQuote } from "@blockyard/core";
import { sshSchema } from "@blockyard/core/providers";
import { SshHost, type SshQuestion, type SshWiring } from "@blockyard/hosts/ssh";
import { describe, expect, onTestFinished, test } from "vitest";
import { expectNoProcesses, processesOf, root, runProgram, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

describe.skipIf(!hasSshClient).each(["ssh2", "openssh"])("with the %s client and a stand-in server", (client) => {
  async function open(
    server: { configFile: string },
    wiring: Partial<SshWiring> = {},
    more: object = {},
    dir = tempDir(),
  ) {
    const options = sshSchema.parse({ host: "far", client, configFile: server.configFile, workdir: "~/w d", ...more });
    const host = new SshHost(options, {
      gatewayPath: join(root, "dist/gateway.mjs"),
      prompt: () => undefined,
      ...wiring,
    });
    onTestFinished(() => host.close());
    const paths = await host.open({ runId: "r1", runDir: dir, workDir: dir });
    const events: string[] = [];
    const endpoints: unknown[] = [];
    const first = await host.listen(
      { network: true, address: "127.0.0.1" },
      {
        connection: (stream) => stream.pipe(stream),
        down: () => events.at(-1) === "down" || events.push("down"),
        up: (now) => events.push("up") && endpoints.push(now),
        failed: (error) => events.push(`failed: ${error.message}`),
      },
    );
    return { host, paths, events, endpoints, endpoint: first[0] as { host: string; port: number } };
  }

  test("one login carries commands, files and connections, whatever the profile prints or reads", async () => {
    const server = await sshServer();
    const profile = readFileSync(join(server.home, ".bash_profile"), "utf8");
    writeFiles(server.home, { ".bash_profile": `${profile}printf 'Welcome'; cat; export SITE=big; set -eu` });
    const data = randomBytes(5 * 2 ** 20);
    const dir = tempDir({ "in/a b.dat": data, "in/skip.tmp": "" });
    const lists = { upload: ["in/"], download: ["out/"], exclude: ["*.tmp"] };
    const { host, paths, endpoint } = await open(server, {}, lists, dir);

    expect(paths.workDir).toBe(join(server.home, "w d"));
    expect(statSync(paths.runDir).mode & 0o777).toBe(0o700);
    expect(await host.glob(dir, ["in/*"])).toEqual(["in/a b.dat"]);
    const answers = await Promise.all(Array.from({ length: 50 }, () => host.run(["printenv", "SITE"])));
    expect(new Set(answers.map(({ stdout }) => stdout))).toEqual(new Set(["big\n"]));
    await expect(host.run(["no-such-program"])).rejects.toMatchObject({ code: "COMMAND_NOT_FOUND" });
    expect(await host.readFile(join(paths.runDir, "none"))).toBeUndefined();
    const staged = await host.stage("m.mjs", "code");
    const { ino } = statSync(staged);
    expect(statSync(await host.stage("m.mjs", "code")).ino).toBe(ino);
    const socket = connect(endpoint);
    socket.write("ping");
    expect(String(await once(socket, "data"))).toBe("ping");
    socket.destroy();

    await host.run(["cp", "-r", "in", "out"], { cwd: paths.workDir });
    await host.close();
    expect(readFileSync(join(dir, "out/a b.dat")).equals(data)).toBe(true);
    expect(server.seen.connections).toBe(1);
    await expectNoProcesses(server.home);
  });

  test("a login goes on when another stages the gateway just after it has looked", async () => {
    const server = await sshServer();
    const folder = join(server.home, "w d/.blockyard");
    const first = await open(server);
    await first.host.close();
    const aside = join(server.home, "aside");
    renameSync(join(folder, "staged"), aside);
    // Node is tried between the look and the start.
    const stage = shellJoin(["cp", "-R", `${aside}/.`, join(folder, "staged")]);
    const nodePath = join(server.home, "staging-node");
    writeFileSync(nodePath, `#!/bin/sh\n${stage}\nexec ${shellQuote(process.execPath)} "$@"`, { mode: 0o755 });
    const { host } = await open(server, { nodePath });
    expect((await host.run(["echo", "up"])).stdout).toBe("up\n");
  });

  test("a cut link comes back on the same port, after the old gateway has finished its command", async () => {
    const server = await sshServer();
    const { host, paths, events, endpoints, endpoint } = await open(server);
    const [began, done] = [join(paths.workDir, "began"), join(paths.workDir, "done")];
    const submit = host.run(["sh", "-c", 'touch "$0"; sleep 2; touch "$1"', began, done]);
    await expect.poll(() => existsSync(began)).toBe(true);
    server.cut();
    await expect(submit).rejects.toMatchObject({ code: "HOST_UNREACHABLE" });
    await expect.poll(() => events, { interval: 5 }).toEqual(["down", "up"]);
    expect(existsSync(done)).toBe(true);
    expect(endpoints).toEqual([[endpoint]]);
  });

  test("a silent link is replaced, and a request that was stuck in it is never carried out", async () => {
    const server = await sshServer();
    const { host, paths, events } = await open(server, { heartbeatTimeoutMs: 6000 });
    const [old] = processesOf(server.home);
    server.stall();
    const late = join(paths.workDir, "late");
    await expect(host.run(["touch", late])).rejects.toMatchObject({ code: "HOST_UNREACHABLE" });
    await expect.poll(() => events).toEqual(["down", "up"]);
    expect(processesOf(server.home)).toEqual([
      { pid: expect.toSatisfy((pid) => pid !== old?.pid), command: old?.command },
    ]);
    server.resume();
    await host.run(["true"]);
    expect(existsSync(late)).toBe(false);
  });

  test("a login with a code outlasts a stall, and is repeated only when someone says so", async () => {
    const server = await sshServer({ code: true });
    const asked: string[] = [];
    let reply: (answer: string | undefined) => void = () => {};
    const prompt = ({ kind }: SshQuestion): string | Promise<string | undefined> => {
      if (asked.push(kind) === 1) return "000000";
      return kind === "challenge"
        ? "123456"
        : new Promise((resolve) => {
            reply = resolve;
          });
    };
    const { events } = await open(server, { prompt, heartbeatTimeoutMs: 6000 });
    server.stall();
    await expect.poll(() => events).toEqual(["down"]);
    server.resume();
    await expect.poll(() => events).toEqual(["down", "up"]);

    server.cut();
    await expect.poll(() => asked).toEqual(["challenge", "challenge", "reconnect"]);
    expect(server.seen.connections).toBe(1);
    reply("");
    await expect.poll(() => events).toEqual(["down", "up", "down", "up"]);

    server.cut();
    await expect.poll(() => asked.slice(3)).toEqual(["challenge", "reconnect"]);
    reply(undefined);
    await expect.poll(() => events.at(-1)).toMatch(/^failed: .*needs someone/);
    expect(server.seen).toEqual({ connections: 2, logins: 2, wrongCodes: 1 });
  });

  test("a question left unanswered sends no wrong answer", async () => {
    const server = await sshServer({ code: true });
    await expect(open(server)).rejects.toMatchObject({
      code: "LOGIN_FAILED",
      message: expect.stringMatching(/Code:.*no answer/),
    });
    expect(server.seen.wrongCodes).toBe(0);
  });

  test("a program that dies at a question sends no wrong answer either", async () => {
    const server = await sshServer({ code: true });
    const provider = { type: "local", ssh: { host: "far", client, configFile: server.configFile } };
    const dir = tempDir();
    const { signal } = await runProgram(
      `import { start } from "blockyard";
       const sshPrompt = () => void process.kill(process.pid, "SIGKILL");
       await start({ executors: { far: { provider: ${JSON.stringify(provider)} } }, sshPrompt });`,
      dir,
      { env: { TMPDIR: dir } },
    );
    await expectNoProcesses(dir);
    expect([signal, server.seen]).toEqual(["SIGKILL", { connections: 1, logins: 0, wrongCodes: 0 }]);
  });

  test("a second command that only looks at a run leaves its link alone", async () => {
    const server = await sshServer();
    const { host, events } = await open(server);
    const onlooker = new SshHost(host.options, { gatewayPath: join(root, "dist/gateway.mjs") });
    const dir = tempDir();
    await onlooker.open({ runId: "r1", runDir: dir, workDir: dir });
    await onlooker.close();
    expect([(await host.run(["true"])).exitCode, events]).toEqual([0, []]);
  });

  test("an encrypted key is unlocked by its passphrase, at the second try", async () => {
    const server = await sshServer({ passphrase: "open sesame" });
    rmSync(join(server.dir, "id.pub"));
    const kinds: string[] = [];
    await open(server, { prompt: ({ kind }) => (kinds.push(kind) === 1 ? "wrong" : "open sesame") });
    expect(kinds).toEqual(["passphrase", "passphrase"]);
  });

  test.each<[string, (dir: string) => string]>([
    ["RevokedHostKeys", (dir) => `RevokedHostKeys ${dir}/host.pub`],
    ["KnownHostsCommand", (dir) => `KnownHostsCommand /bin/sed "s/^/@revoked /" ${dir}/known`],
  ])("a known key that %s revokes is refused", async (name, setting) => {
    const server = await sshServer();
    server.addSetting(setting(server.dir));
    await expect(open(server)).rejects.toMatchObject({
      code: "HOST_KEY_REFUSED",
      message: expect.stringMatching(client === "ssh2" ? new RegExp(`${name}.*client: openssh`) : /revoked/),
    });
    expect(server.seen.logins).toBe(0);
  });

  test.each([
    ["HostKeyAlgorithms ssh-ed25519", /no kind of host key.*HostKeyAlgorithms/],
    ["RequiredRSASize 2049", /RequiredRSASize|key length/],
  ])("a known RSA key of 2048 bits is taken, until the settings say %s", async (setting, reason) => {
    const server = await sshServer({ hostKeyType: ["-t", "rsa", "-b", "2048"] });
    await (await open(server)).host.close();
    server.addSetting(setting);
    await expect(open(server)).rejects.toMatchObject({
      code: expect.stringMatching(/^HOST_/),
      message: expect.stringMatching(reason),
    });
    expect(server.seen.logins).toBe(1);
  });

  test.each([
    ["127.0.0.1", "127.0.0.1"],
    ["$(id)", undefined],
  ])("a host that gives its address as %s is dialled again at %s", async (given, address) => {
    const server = await sshServer();
    appendFileSync(join(server.home, ".bash_profile"), `SSH_CONNECTION='127.0.0.1 1 ${given} 22'\n`);
    const { host } = await open(server);
    expect((await host.connect(server.dir)).address).toBe(address);
  });

  test("a mistyped upload is found before any login", async () => {
    const server = await sshServer();
    await expect(open(server, {}, { upload: ["inptus/"] })).rejects.toThrow(/`upload` names inptus/);
    expect(server.seen.connections).toBe(0);
  });

  test("linked packages load, though the program keeps looking at a pipe", async () => {
    const server = await sshServer();
    const ssh = { host: "far", client, configFile: server.configFile, workdir: "work" };
    const { stdout, stderr, exitCode } = await runProgram(
      `import { fstatSync } from "node:fs";
       import { start } from "blockyard";
       const look = () => fstatSync(1) && setImmediate(look).unref();
       look();
       const yard = await start({ executors: { far: { provider: { type: "local", ssh: ${JSON.stringify(ssh)} } } } });
       fstatSync(1);
       console.log(await yard.submit((await yard.load("./six.mjs")).six));
       await yard.close();`,
      tempDir({ "six.mjs": "export const six = () => 'six';" }),
    );
    expect({ stdout, exitCode }, stderr).toEqual({ stdout: "six", exitCode: 0 });
  });

  test("a program takes its code from a callback, and ends without closing its yard", async () => {
    const server = await sshServer({ code: true });
    const ssh = { host: "far", client, configFile: server.configFile, workdir: "work" };
    const dir = tempDir();
    const { stdout, stderr, exitCode } = await runProgram(
      `import { start } from "blockyard";
       const provider = { type: "local", ssh: ${JSON.stringify(ssh)} };
       const yard = await start({ executors: { far: { provider } }, sshPrompt: () => "123456" });
       console.log(await yard.submit(() => process.cwd()));`,
      dir,
    );
    expect({ stdout, exitCode }, stderr).toEqual({ stdout: join(server.home, "work"), exitCode: 0 });
    await expectNoProcesses(server.home);
    await expectNoProcesses(dir);
  });
});
