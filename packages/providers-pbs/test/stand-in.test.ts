import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LocalHost } from "@blockyard/hosts/local";
import { expect, test } from "vitest";
import { parseRecords } from "../src/records.js";
import { type Capture, capture, captures, full } from "./captures.js";
import { type StandInConfig, standInPbs } from "./stand-in.js";

// The stand-in is worth only as much as it resembles PBS, so it is given the captured commands and must answer alike.

const host = new LocalHost();
const SCRIPTS = { "sleep.sh": "sleep 600", "ok.sh": "true", "exit3.sh": "exit 3", "kill.sh": "kill -KILL $$" };

function cluster(config: StandInConfig = {}) {
  const pbs = standInPbs({ hosts: ["pbs-n1", "pbs-n2"], user: "alice", ...config });
  const write = (name: string, text: string): void => writeFileSync(join(pbs.home, name), text);
  for (const [name, line] of Object.entries(SCRIPTS)) write(name, `#!/bin/bash\n${line}\n`);
  const sh = (command: string) => host.run(["sh", "-c", command], { cwd: pbs.home });
  const until = (number: number, state: string) =>
    expect.poll(() => pbs.jobs().find(({ id }) => id === full(number))?.state).toBe(state);
  /** Makes job `number` and waits for it to reach `state`. */
  const make = async (number: number, args: string, state: string): Promise<void> => {
    pbs.configure({ nextId: number });
    expect((await sh(`qsub ${args}`)).stdout).toBe(`${full(number)}\n`);
    await until(number, state);
  };
  const replay = async ({ command, stdout, stderr, exitCode }: Capture): Promise<void> => {
    if (command.startsWith("qsub") && exitCode === 0) pbs.configure({ nextId: Number.parseInt(stdout, 10) });
    const expected = { stdout, stderr: stderr.replace(/^usage: .*/ms, ""), exitCode };
    expect(await sh(command), command).toMatchObject(expected);
  };
  return { ...pbs, write, sh, until, make, replay };
}

/** The listed attributes of each record. */
function picked(listing: string, keys: readonly string[]): object[] {
  return [...parseRecords(listing)].map(([id, record]) => [id, ...keys.map((key) => record.get(key))]);
}

test("qsub accepts and refuses the same requests, in the same words", async () => {
  const { replay } = cluster();
  const conflicts = captures("select-conflicts").filter(({ exitCode }) => [5, 6].includes(exitCode ?? 0));
  const all = [
    ...captures("qsub-errors").filter(({ command }) => !command.includes("--bogus")),
    ...conflicts,
    ...captures("qsub-max-queued").slice(0, 3),
  ];
  expect(all).toHaveLength(27);
  for (const each of all) await replay(each);
});

test("directives are quoted, and repeats are resolved, as in qsub", async () => {
  const { replay, write } = cluster();
  const quoting = captures("directive-quoting");
  const cases = quoting.flatMap((each, i) => (/^script.*-o .*(a.{1,2}b|q'q|é)/.test(each.remark) ? [i] : []));
  expect(cases).toHaveLength(7);
  for (const i of cases) {
    const [submit, look] = quoting.slice(i) as [Capture, Capture];
    write("d.sh", `#!/bin/bash\n${submit.remark.replace("script line(s): ", "")}\n`);
    await replay(submit);
    if (submit.exitCode === 0) await replay(look);
  }
  write("dup.sh", capture("select-conflicts", "cat dup.sh").stdout);
  for (const each of captures("select-conflicts").slice(-2)) await replay(each);
});

test("qstat, qselect and qdel answer alike for live, finished and unknown jobs", async () => {
  const { make, sh, replay, configure } = cluster();
  await make(1000, "-N blk.r sleep.sh", "R");
  await make(1004, "-N blk.r sleep.sh", "R");
  await make(1007, "exit3.sh", "F");
  await make(1026, "ok.sh", "F");
  await make(1112, "-N blk.h -h sleep.sh", "H");
  await make(1113, "-N a-rather-long-block-name.0123456789 -l select=1:ncpus=2:ngpus=1 sleep.sh", "R");

  const keys = [
    "Job_Name",
    "job_state",
    "substate",
    "Exit_status",
    "exec_vnode",
    "Resource_List.select",
    "Resource_List.place",
  ];
  for (const { command, stdout, stderr, exitCode } of captures("qstat-full-wide-mixed-ids")) {
    const answer = await sh(command);
    expect(answer).toMatchObject({ stderr, exitCode });
    expect(picked(answer.stdout, keys)).toEqual(picked(stdout, keys));
  }
  for (const text of ["-N blk.r", "-u bob"]) await replay(capture("qselect-history-on", text));
  for (const text of ["1007", "9999", "1004", "garbage"]) await replay(capture("qdel-history-on", text));

  configure({ history: false });
  await replay(capture("qstat-history-off-mixed-ids", "qstat -x 1001"));
  const forgotten = capture("qdel-history-off", "1003");
  expect(await sh(`qdel ${full(1007)}`)).toMatchObject({
    exitCode: 153,
    stderr: forgotten.stderr.replace("1003", "1007"),
  });
});

test("jobs end with the same state, substate and exit status", async () => {
  const { make, sh, until } = cluster();
  await make(1020, "-l walltime=1 sleep.sh", "F");
  await make(1026, "ok.sh", "F");
  await make(1027, "exit3.sh", "F");
  await make(1028, "kill.sh", "F");
  await make(1029, "-h sleep.sh", "H");
  await make(1030, "sleep.sh", "R");
  await sh("qdel 1029; qdel 1030");
  await until(1030, "F");
  for (const number of [1020, 1026, 1027, 1028, 1029, 1030]) {
    const { command, stdout } = capture("exit-status-by-ending", full(number));
    const ending = (lines: string) => picked(`job\n${lines}`, ["job_state", "substate", "Exit_status"]);
    expect(ending((await sh(command)).stdout), command).toEqual(ending(stdout));
  }
});

test("requests that can never run get the same comments", async () => {
  const { replay, sh } = cluster();
  const all = captures("never-runs-comments");
  for (const each of all.slice(0, 4)) await replay(each);
  const comments = (listing: string) => picked(listing, ["job_state", "comment"]).slice(0, 4);
  await expect
    .poll(async () => comments((await sh(all[5]?.command ?? "")).stdout))
    .toEqual(comments(all[5]?.stdout ?? ""));
});

test("every command fails alike when the server is down", async () => {
  const { replay } = cluster({ down: true });
  const all = captures("server-down").filter(({ stdout }) => stdout === "");
  expect(all).toHaveLength(6);
  for (const each of all) await replay(each);
});

test("nodes and queues are listed alike", async () => {
  const { sh, replay } = cluster();
  const resources = ["host", "mem", "ncpus", "ngpus"].map((name) => `resources_available.${name}`);
  const keys = [...resources, "enabled", "resources_max.walltime", "default_queue"];
  for (const { command, stdout } of captures("nodes-and-queues")) {
    expect(picked((await sh(command)).stdout, keys)).toEqual(picked(stdout, keys));
  }
  await replay(capture("nodes-and-queues", "nosuch"));
});

test("pbsdsh starts a task per node and exits with 0 when they fail, and tasks get nothing of the script's", async () => {
  const { make, write, home, sh } = cluster();
  const script = capture("launch-pbsdsh-mpiprocs-1", "cat one.sh").stdout.replace("sleep 5; ", "");
  write("one.sh", `${script}export LEAK=1; pbsdsh -n 1 -- /bin/sh -c 'echo "[$LEAK] $PATH $OMP_NUM_THREADS"'\n`);
  await make(2004, "-j oe -o one.out one.sh", "F");
  const { command, stdout } = capture("launch-pbsdsh-mpiprocs-1", "cat one.out");
  // Here both nodes have this machine's name.
  const lines = (text: string) =>
    text
      .replace(/^\S+ (\d)$/gm, "$1")
      .split("\n")
      .toSorted();
  expect(lines((await sh(command)).stdout)).toEqual(lines(`${stdout}[] /bin:/usr/bin 1\n`));
  expect(readFileSync(join(home, "2004.nodes"), "utf8")).toBe("pbs-n1.cluster.example\npbs-n2.cluster.example\n");
});
