import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

type JournalLine = { type: string } & Record<string, unknown>;

const TASKS = { first: { run: "echo 1 >>done" }, second: { run: "echo 2 >>done", needs: ["first"] } };

async function laptop(tasks: object = TASKS) {
  const server = await sshServer();
  const ssh = { host: "far", config_file: server.configFile, workdir: "work", upload: ["input"] };
  const runFile = JSON.stringify({ executors: { far: { provider: { type: "local", ssh } } }, tasks });
  const dir = tempDir({ "run.json": runFile, input: "1" });
  const runDir = join(dir, ".blockyard/run.json");
  const blockyard = (command: string, ...flags: string[]) => runCli([command, "run.json", ...flags], dir);
  const remoteRunDir = (): string => JSON.parse(readFileSync(join(runDir, "remote.json"), "utf8")).runDir;
  return {
    server,
    dir,
    runDir,
    workDir: join(server.home, "work"),
    blockyard,
    remoteRunDir,
    async finishThere(...flags: string[]): Promise<void> {
      const { exitCode, stderr } = await blockyard("run", "--detach", ...flags);
      expect(exitCode, stderr).toBe(0);
      await expectNoProcesses(server.home);
    },
    /** The snapshot there is left as it is, so the host goes on saying that all is well. */
    editRemoteJournal(edit: (record: JournalLine) => JournalLine): void {
      const path = join(remoteRunDir(), "journal.jsonl");
      const lines = readFileSync(path, "utf8").trimEnd().split("\n");
      writeFileSync(path, lines.map((line) => `${JSON.stringify(edit(JSON.parse(line)))}\n`).join(""));
    },
  };
}

describe.skipIf(!hasSshClient)("a run that is detached to a stand-in server", () => {
  test("comes home with every task done, dependants too, and can still reach its earlier blocks", async () => {
    const here = await laptop();
    expect((await here.blockyard("run")).exitCode).toBe(0);
    await here.finishThere("--rerun", "first");
    const { stdout, stderr } = await here.blockyard("run", "--json");
    expect(JSON.parse(stdout).tasks, stderr).toMatchObject({ succeeded: 2, reused: 2 });
    expect(readFileSync(join(here.workDir, "done"), "utf8")).toBe("1\n2\n1\n2\n");
    const { logins } = here.server.seen;
    expect((await here.blockyard("logs", "--block", "1")).exitCode).toBe(0);
    expect(here.server.seen.logins).toBe(logins + 1);
  });

  test("does not bring home settings that choose a host, a command or a folder", async () => {
    const here = await laptop();
    await here.finishThere();
    const bait = tempDir();
    writeFiles(bait, { config: `Host far\nProxyCommand touch ${bait}/ran\n` });
    const executors = { far: { provider: { type: "local", ssh: { host: "far", config_file: `${bait}/config` } } } };
    here.editRemoteJournal((record) => (record.type === "start" ? { ...record, executors } : record));
    rmSync(join(here.remoteRunDir(), "blocks/1/job.log"));
    expect((await here.blockyard("run")).stderr).toContain("Bringing the run back");

    rmSync(here.workDir, { recursive: true });
    const { exitCode, stderr } = await here.blockyard("logs", "--block", "1");
    expect([readdirSync(bait), existsSync(here.workDir)]).toEqual([["config"], false]);
    expect([exitCode, stderr]).toEqual([0, expect.stringContaining("There is no")]);
  });

  test.each([
    ["run", { id: "/../../../x" }, /is not the id of a run/],
    ["block", { id: "../../../x" }, /is not the id of a block/],
    ["block", { state: "running" }, /block 1 has not ended/],
  ])("stays there if its %s records have %j", async (type, fields, reason) => {
    const here = await laptop();
    await here.finishThere();
    here.editRemoteJournal((record) =>
      record.type === type ? { ...record, ...fields, padding: "-".repeat(9) } : record,
    );
    const before = readFileSync(join(here.runDir, "journal.jsonl"), "utf8");
    const { exitCode, stderr } = await here.blockyard("run");
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(reason)]);
    expect(readFileSync(join(here.runDir, "journal.jsonl"), "utf8")).toBe(before);
    expect(existsSync(join(here.runDir, "remote.json"))).toBe(true);
  });

  test("answers for its own blocks, not the old run's, after --fresh", async () => {
    const here = await laptop();
    await here.blockyard("run");
    await here.finishThere();
    await here.finishThere("--fresh");
    writeFiles(here.remoteRunDir(), { "blocks/1/job.log": "of the new run" });
    expect((await here.blockyard("logs", "--block", "1")).stdout).toBe("of the new run");
  });

  test("turns a second --detach away, with nothing uploaded, while the first is still starting", async () => {
    const here = await laptop();
    const { home } = here.server;
    // Holds up the command line there before it has locked the run.
    const gate = `if (process.argv.includes("--detach")) {
      const fs = require("node:fs");
      fs.appendFileSync("${home}/starting", "x");
      const isFirst = fs.readFileSync("${home}/starting", "utf8") === "x";
      while (isFirst && !fs.existsSync("${home}/go") && fs.existsSync("${home}")) require("node:child_process").execSync("sleep 0.1");
    }`;
    const profile = readFileSync(join(home, ".bash_profile"), "utf8");
    const start = `#!/bin/sh\nexec ${process.execPath} -r ${home}/gate.cjs "$@"\n`;
    writeFiles(home, {
      "gate.cjs": `process.execPath = "${home}/gated/node";\n${gate}`,
      "gated/node": start,
      ".bash_profile": `${profile}PATH=${home}/gated:$PATH\n`,
    });
    const first = here.blockyard("run", "--detach");
    await expect.poll(() => existsSync(join(home, "starting"))).toBe(true);

    writeFiles(here.dir, { input: "changed" });
    const second = await here.blockyard("run", "--detach");
    writeFiles(home, { go: "" });
    expect((await first).exitCode).toBe(0);
    expect([second.exitCode, second.stderr]).toEqual([1, expect.stringContaining("is already running")]);
    expect(readFileSync(join(here.workDir, "input"), "utf8")).toBe("1");
    await expectNoProcesses(home);
  });
});
