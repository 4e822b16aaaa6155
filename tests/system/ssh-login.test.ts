import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { execaSync } from "execa";
import { describe, expect, test } from "vitest";
import { clusterDir, homes } from "./helpers.js";
import {
  CLIENTS,
  gatedTasks,
  killConnection,
  type Laptop,
  LOGIN_ADDRESS,
  laptop,
  openGate,
  sshConfig,
  sshd,
} from "./ssh-helpers.js";

/** A laptop whose run, of one task on the login host itself, goes to `far` with these settings. */
function goingTo(settings: string[], ssh: object, type = "local"): Laptop {
  const here = laptop();
  here.write({ config: sshConfig(...settings.map((line) => line.replace("HERE", here.dir))) });
  const provider = { type, cores_per_node: 1, poll_interval: undefined };
  here.describe({ hello: { run: "true" } }, { ssh: { host: "far", config_file: "config", ...ssh }, provider });
  return here;
}

async function sh(here: Laptop, script: string): Promise<void> {
  const { exitCode, stderr } = await here.run(["bash", "-ec", script]);
  expect(exitCode, stderr).toBe(0);
}

async function expectOneError(here: Laptop, pattern: RegExp): Promise<void> {
  const { exitCode, stderr } = await here.blockyard(["run", "run.json"]);
  expect(exitCode, stderr).toBe(1);
  expect(
    stderr.split("\n").filter((line) => line.startsWith("error:")),
    stderr,
  ).toEqual([expect.stringMatching(pattern)]);
  expect(stderr).not.toMatch(/^\s+at /m);
  await here.expectNothingLeft();
}

const RUN = "blockyard run run.json";

describe.each(CLIENTS)("with the %s client", (client) => {
  test("a changed or unknown host key is refused before any login", async () => {
    const server = await sshd();
    const here = goingTo([`Port ${server.port}`, "UserKnownHostsFile HERE/known", "StrictHostKeyChecking no"], {
      client,
    });
    await expectOneError(here, /host key of far .*is not in known_hosts.*Run `ssh far` once/);
    await sh(
      here,
      `ssh-keygen -q -t ed25519 -N '' -f old; echo "${LOGIN_ADDRESS} $(<old.pub)" >known; ssh-keygen -H -f known`,
    );
    await expectOneError(here, /host key of far has changed \(it is now SHA256:.*ssh-keygen -f .*known.* -R/);
    expect(server.log()).not.toMatch(/hpc/);
    expect(existsSync(here.workDir)).toBe(false);
  });

  test("with CheckHostIP, a host whose address is known by another key is refused", async () => {
    appendFileSync(join(clusterDir, "laptop/etc/hosts"), `${LOGIN_ADDRESS} ${client}-login\n`);
    const names = [`HostName ${client}-login`, "HostKeyAlias named"];
    const here = goingTo([...names, "UserKnownHostsFile HERE/known", "CheckHostIP yes"], { client });
    const key = readFileSync(join(clusterDir, "ssh_host_key.pub"), "utf8");
    here.write({ known: `named ${key}` });
    await sh(here, `ssh-keygen -q -t ed25519 -N '' -f old; echo "${LOGIN_ADDRESS} $(<old.pub)" >>known`);
    await expectOneError(here, /host key of far/);
    expect(existsSync(here.workDir)).toBe(false);
    here.write({ known: `named ${key}` });
    expect((await here.blockyard(["run", "run.json"])).exitCode).toBe(0);
  });

  test("a wrong key gives one error", async () => {
    const here = goingTo(["IdentityFile HERE/wrong"], { client });
    await sh(here, "ssh-keygen -q -t ed25519 -N '' -f wrong");
    await expectOneError(here, /far refused the login.*publickey.*ssh far/);
  });

  test("an unreachable host gives one error", async () => {
    await expectOneError(
      goingTo(["Port 23"], { client }),
      /Could not reach far: .*(unreachable|ENETUNREACH|EHOSTUNREACH|No route).*VPN/i,
    );
  });

  test("a host without sbatch gives one error", async () => {
    const server = await sshd({ without: ["sbatch", "squeue", "sinfo", "scontrol", "scancel", "sacct"] });
    await expectOneError(goingTo([`Port ${server.port}`], { client }, "slurm"), /sbatch.*not found/);
  });

  test("an unwritable or undefined workdir gives one error", async () => {
    await expectOneError(
      goingTo([], { client, workdir: "/etc/x" }),
      /workdir \/etc\/x on far .*Permission denied.*Set `workdir`/,
    );
    await expectOneError(goingTo([], { client, workdir: "$NO_SCRATCH/x" }), /NO_SCRATCH: is not set there/);
  });

  test("a key and then a password are taken, and the password is typed unseen at the terminal, again after a lost link", async () => {
    const passwordHash = execaSync("openssl", ["passwd", "-6", "tiger"]).stdout;
    const server = await sshd({ settings: ["AuthenticationMethods publickey,password"], passwordHash });
    const here = goingTo([`Port ${server.port}`], { client });
    await expectOneError(here, /far refused the login.*run in a terminal/);

    here.describe(gatedTasks(1), { ssh: { host: "far", config_file: "config", client } });
    const keys = new PassThrough();
    const running = here.run(["script", "-qec", RUN, "/dev/null"], {
      stdin: "pipe",
      input: keys,
      env: { TERM: "xterm" },
    });
    running.stdout.on("data", (chunk) => {
      if (/password: $/.test(String(chunk))) keys.write("tiger\r");
      if (/Press Enter to log in again: $/.test(String(chunk))) keys.write("\r");
    });
    running.on("exit", () => keys.end());
    await expect.poll(() => here.remoteLines("started")).toEqual(["1"]);
    killConnection(here);
    openGate(here);
    const { exitCode, stdout } = await running;
    expect(exitCode, stdout).toBe(0);
    expect([stdout.includes("tiger"), stdout.includes("Press Enter"), server.logins()]).toEqual([false, true, 2]);
    expect(server.log()).not.toMatch(/Failed password/);
  });

  test.each(["rsa", "ecdsa"])("an encrypted %s key is used through the agent", async (type) => {
    const keys = laptop();
    await sh(keys, `ssh-keygen -q -t ${type} -N secret -f id`);
    const server = await sshd({
      settings: ["AuthorizedKeysFile %h/allowed"],
      home: { allowed: keys.read("id.pub"), ".profile": `PATH=${clusterDir}/bin:$PATH` },
    });
    const here = goingTo([`Port ${server.port}`, `IdentityFile ${keys.dir}/id`, "IdentitiesOnly yes"], { client });
    await expectOneError(here, /refused the login.*passphrase/);
    here.write({ ask: "#!/bin/sh\necho secret" });
    await sh(here, `ssh-agent sh -ec 'SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force ssh-add ${keys.dir}/id; ${RUN}'`);
  });

  test("a ProxyCommand is used", async () => {
    const server = await sshd({ settings: ["ListenAddress 10.77.0.1:2301"] });
    await sh(goingTo(["HostName 10.77.0.1", "Port 2301", "ProxyCommand ssh -W %h:%p login"], { client }), RUN);
    expect(server.logins()).toBe(1);
  });
});

test("the system client reuses an open control socket, and leaves it open", async () => {
  const server = await sshd();
  const here = goingTo([`Port ${server.port}`, "ControlPath HERE/control"], { client: "openssh" });
  const master = here.run(["ssh", "-F", "config", "-M", "-N", "far"]);
  await expect.poll(() => existsSync(join(here.dir, "control"))).toBe(true);
  await sh(here, RUN);
  expect([server.logins(), master.exitCode]).toEqual([1, null]);
});

test("a certificate works with the system client, and the built-in one says so", async () => {
  const keys = laptop({ id: readFileSync(join(homes.laptop, ".ssh/id_ed25519")) });
  await sh(
    keys,
    "chmod 600 id; ssh-keygen -y -f id >id.pub; ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -s ca -I me -n hpc id.pub",
  );
  const home = { allowed: `cert-authority ${keys.read("ca.pub")}`, ".profile": `PATH=${clusterDir}/bin:$PATH` };
  const server = await sshd({ settings: ["AuthorizedKeysFile %h/allowed"], home });
  const settings = [`Port ${server.port}`, `IdentityFile ${keys.dir}/id`];
  await expectOneError(goingTo(settings, {}), /certificate.*client: openssh/);
  await sh(goingTo(settings, { client: "openssh" }), RUN);
});

test("where Node is too old and ours is for another machine, the error says what to do", async () => {
  const home = {
    ".profile": "PATH=$HOME:$PATH",
    node: "#!/bin/sh\necho node=12.22.9 /opt/old/node",
    uname: "#!/bin/sh\necho Linux ppc64le",
  };
  const server = await sshd({ home });
  await expectOneError(
    goingTo([`Port ${server.port}`], { fetch_node: false }),
    /Node.js 20 or newer .*version 12.22.9.*ppc64le.*node_path/,
  );
});

test("a profile that starts another shell gives one error", async () => {
  const server = await sshd({ home: { ".profile": "exec tcsh" } });
  await expectOneError(goingTo([`Port ${server.port}`], {}), /login scripts/);
});
