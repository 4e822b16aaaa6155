import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { processesOf, root } from "../helpers.js";
import { clusterDir, example, homes, queue, slurm } from "./helpers.js";
import {
  CLIENTS,
  cutLink,
  gatedTasks,
  killConnection,
  type Laptop,
  LOGIN_ADDRESS,
  laptop,
  numbers,
  openGate,
  sshConfig,
  sshd,
} from "./ssh-helpers.js";

const FAR = { host: "far", config_file: "config" };

/** Runs eight gated tasks in two blocks, with `disturb` called while four of them run. */
async function runDisturbed(here: Laptop, ssh: object, disturb: () => Promise<void>, top?: object): Promise<string> {
  here.describe(gatedTasks(8), { ssh: { download: ["results/"], ...ssh }, scaling: { max_blocks: 2 }, top });
  const running = here.blockyard(["run", "run.json", "--json"]);
  await expect.poll(() => here.remoteLines("started")).toHaveLength(4);
  await disturb();
  openGate(here);
  const { exitCode, stdout, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ tasks: { succeeded: 8 }, blocks: { submitted: 2 } });
  expect([here.remoteLines("started"), here.remoteLines("ended")]).toEqual([numbers(8), numbers(8)]);
  expect(numbers(8).map((i) => Number(here.read(`results/${i}`)))).toEqual(numbers(8).map((i) => Number(i) ** 2));
  await here.expectNothingLeft();
  return stderr;
}

describe.each(CLIENTS)("from the laptop, with the %s client", (client) => {
  test("the example uploads, scales out, runs commands and a function, and downloads", async () => {
    const files = example("laptop");
    const inputs = readdirSync(join(root, "examples/laptop/inputs")).map((name) => `inputs/${name}`);
    const here = laptop(
      Object.fromEntries(inputs.map((name) => [name, readFileSync(join(root, "examples/laptop", name))])),
    );
    const text = files["decay.yaml"]?.replace(
      "workdir: ~/decay",
      `workdir: ${here.workDir}\n        client: ${client}`,
    );
    here.write({ ...files, "decay.yaml": text as string });

    const { exitCode, stdout, stderr } = await here.blockyard(["run", "decay.yaml", "--json"]);
    expect(exitCode, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ tasks: { succeeded: 6 }, blocks: { submitted: 2 } });
    expect(here.read("results/n13.net")).toBe("0 100000\n10 50000\n20 25000\n30 12500\n40 6250\n");
    const fits = (await here.blockyard(["results", "decay.yaml", "fit"])).stdout.split("\n");
    expect(fits.map((line) => JSON.parse(line).value)).toEqual([20.4, 109.8, 10]);
    await here.expectNothingLeft();
  });

  test("a killed connection loses nothing", async () => {
    const here = laptop();
    await runDisturbed(here, { client }, async () => killConnection(here));
  });

  test("a link cut for 30 s, longer than a manager may be silent, loses nothing", async () => {
    const here = laptop();
    const disturb = async (): Promise<void> => {
      const restore = await cutLink();
      openGate(here);
      await sleep(30_000);
      expect(here.remoteLines("ended").length).toBeGreaterThanOrEqual(4);
      await restore();
    };
    expect(await runDisturbed(here, { client }, disturb, { heartbeat_timeout: "15s" })).toMatch(
      /login has stopped answering/,
    );
  });

  test("20 submissions pass a server with no forwarding, two sessions and a talkative tcsh", async () => {
    const home = {
      ".cshrc": "echo Welcome\necho -n 'to the cluster'\n",
      ".login": `setenv PATH ${clusterDir}/bin:$PATH\n`,
    };
    const settings = ["AllowTcpForwarding no", "GatewayPorts no", "MaxSessions 2"];
    const server = await sshd({ settings, shell: "/usr/bin/tcsh", home });
    const here = laptop({ config: sshConfig(`Port ${server.port}`) });
    const scaling = { max_blocks: 20 };
    here.describe(gatedTasks(40), {
      ssh: { ...FAR, client },
      provider: { partition: "pinned" },
      scaling,
    });
    const running = here.blockyard(["run", "run.json", "--json"]);
    await expect.poll(() => queue()).toHaveLength(20);
    const [gateway] = processesOf(here.workDir).filter(({ command }) => command.includes("/gateway-"));
    expect(gateway?.command.split(" ")[0]).toBe(`${clusterDir}/bin/node`);
    openGate(here);
    const { exitCode, stdout, stderr } = await running;
    expect(exitCode, stderr).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ tasks: { succeeded: 40 }, blocks: { submitted: 20 } });
    expect(server.logins()).toBe(1);
    await here.expectNothingLeft();
  });

  test("an alias behind a jump host is logged in to once for fifty polls, and again after a kill", async () => {
    const home = {
      ".profile": `PATH=$HOME:${clusterDir}/bin:$PATH`,
      squeue: '#!/bin/sh\necho poll >>"$HOME/polls"; exec /usr/bin/squeue "$@"',
    };
    // The laptop has no route to this address.
    const [jump, far] = [await sshd(), await sshd({ settings: ["ListenAddress 10.77.0.1:2300"], home })];
    const here = laptop({ config: sshConfig("HostName 10.77.0.1", "Port 2300", `ProxyJump hpc@gate:${jump.port}`) });
    // A job is asked about most often while it waits.
    const provider = { poll_interval: "100ms", scheduler_options: ["--begin=now+1hour"] };
    here.describe(gatedTasks(1), { ssh: { ...FAR, client }, provider });
    const running = here.blockyard(["run", "run.json"]);
    const polls = join(far.home, "polls");
    await expect.poll(() => existsSync(polls) && readFileSync(polls, "utf8").split("\n").length > 50).toBe(true);
    expect([jump.logins(), far.logins()]).toEqual([1, 1]);
    killConnection(here);
    await expect.poll(() => [jump.logins(), far.logins()]).toEqual([2, 2]);
    await slurm("scontrol", "update", `JobId=${(await queue())[0]?.id}`, "StartTime=now");
    openGate(here);
    expect(await running).toMatchObject({ exitCode: 0 });
    await here.expectNothingLeft();
  });

  test("a name with two machines leads back to the same one, or to the other once that is gone", async () => {
    const addresses = [LOGIN_ADDRESS, "10.77.1.3"];
    const first = await sshd();
    const servers = [first, await sshd({ address: addresses[1], port: first.port })];
    const hostsFile = join(clusterDir, "laptop/etc/hosts");
    const hosts = readFileSync(hostsFile, "utf8");
    const resolveTo = (list: string[]): void =>
      writeFileSync(hostsFile, hosts + list.map((ip) => `${ip} pool\n`).join(""));
    onTestFinished(() => resolveTo([]));
    resolveTo(addresses);
    const here = laptop({ config: sshConfig("HostName pool", `Port ${first.port}`) });
    const stderr = await runDisturbed(here, { ...FAR, client }, async () => {
      const used = servers.findIndex((server) => server.logins() === 1);
      resolveTo(addresses.toSpliced(used, 1));
      killConnection(here);
      await expect.poll(() => servers[used]?.logins()).toBe(2);
      await expect
        .poll(() => processesOf(here.workDir).filter(({ command }) => command.includes("/gateway-")))
        .toHaveLength(1);
      servers[used]?.stop();
      killConnection(here);
    });
    expect(stderr).toMatch(/Reconnected to login2? in place of login2?/);
  });

  test("Ctrl-C at the terminal cancels the jobs and still brings back what is there", async () => {
    const here = laptop();
    here.describe(gatedTasks(8), { ssh: { client, download: ["started"] }, scaling: { max_blocks: 2 } });
    const running = here.blockyard(["run", "run.json"], { detached: true });
    await expect.poll(() => here.remoteLines("started")).toHaveLength(4);
    expect((await here.blockyard(["download", "run.json"])).stdout).toMatch(/Downloaded 1 file/);
    writeFileSync(join(here.workDir, "started"), "later");
    process.kill(-(running.pid as number), "SIGINT");
    expect(await running).toMatchObject({ exitCode: 130 });
    expect(here.read("started")).toBe("later");
    await here.expectNothingLeft();
  });
});

test("a killed coordinator's jobs and running tasks are taken back", async () => {
  const here = laptop();
  here.describe(gatedTasks(4), { scaling: { max_blocks: 2 } });
  const first = here.blockyard(["run", "run.json"]);
  await expect.poll(() => here.remoteLines("started")).toHaveLength(4);
  first.kill("SIGKILL");
  await first;
  openGate(here);
  const { exitCode, stdout, stderr } = await here.blockyard(["run", "run.json", "--json"]);
  expect(exitCode, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ tasks: { succeeded: 4 }, blocks: { submitted: 2 } });
  expect(here.remoteLines("started")).toEqual(numbers(4));
  await here.expectNothingLeft();
});

test("a second run is refused before it replaces the inputs of a live one", async () => {
  const here = laptop({ "in/a": "first" });
  const run = 'echo 1 >started; until [ -e go ]; do sleep 0.1; done; cat "$file"';
  here.describe({ show: { run, files: "in/*", stdout: "out" } }, { ssh: { upload: ["in/"], download: ["out"] } });
  const first = here.blockyard(["run", "run.json"]);
  await expect.poll(() => here.remoteLines("started")).toHaveLength(1);
  here.write({ "in/a": "second", out: "my notes" });
  expect((await here.blockyard(["run", "run.json"])).stderr).toMatch(/still going on this machine/);
  openGate(here);
  const folder = /replaced other versions of out\. They are saved in .*(\.blockyard\S+)/.exec(
    (await first).stderr,
  )?.[1];
  expect([here.read("out"), here.read(`${folder}/out`)]).toEqual(["first", "my notes"]);
  await here.expectNothingLeft();
});

test("a workstation needs only its name, and a failed run's results come back too", async () => {
  const here = laptop();
  const provider = { type: "local", ssh: { host: "login", download: ["where"] } };
  const tasks = { fail: { run: 'echo "$(hostname) $PWD" >where; exit 1' } };
  here.write({ "run.json": JSON.stringify({ executors: { far: { provider } }, tasks }) });
  expect(await here.blockyard(["run", "run.json"])).toMatchObject({ exitCode: 1 });
  expect(here.read("where")).toContain(`login ${homes.login}/blockyard/project-`);
  await expect.poll(() => processesOf(join(homes.login, "blockyard"))).toEqual([]);
});

test("Node is shipped, once, to a cluster that has none", async () => {
  const server = await sshd({ home: {}, without: ["node"] });
  const here = laptop({
    config: sshConfig(`Port ${server.port}`),
    "f.ts": "export const node = () => process.execPath;",
  });
  here.describe({ which: { call: "./f.ts#node" } }, { ssh: FAR });
  const first = await here.blockyard(["run", "run.json"]);
  expect(first).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(/no usable Node.js.*being copied/) });
  expect(JSON.parse((await here.blockyard(["results", "run.json"])).stdout).value).toContain(
    `${server.home}/.cache/blockyard/node-`,
  );
  const second = await here.blockyard(["run", "run.json", "--fresh"]);
  expect(second).toMatchObject({ exitCode: 0, stderr: expect.not.stringMatching(/being copied/) });
  await here.expectNothingLeft();
});
