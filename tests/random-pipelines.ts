// A random graph with declared files, a random history of it under the real CLI, and what it must come to.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { type Random, seeded } from "../packages/core/src/entries/simulation.js";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";

type Axis = "a" | "b";

interface Stage {
  readonly name: string;
  readonly axes: readonly Axis[];
  readonly needs: readonly Stage[];
  /** How it declares `src/NAME/ID/`, which holds the sources of one task. */
  readonly source: "file" | "folder" | "pattern" | "none";
  readonly readsShared: boolean;
  /** Each task is three steps: `ID.split` writes some files, `ID.N` is found for each, and `ID` groups those. */
  readonly splits: boolean;
  version: number;
}

interface Task {
  readonly stage: Stage;
  readonly values: Partial<Record<Axis, string>>;
  readonly id: string;
}

/**
 * Writes a digest of all that it reads. A file in `mishap/` makes one attempt go wrong with its output half-written:
 * it fails, interrupts the run, kills its manager, or kills the coordinator and carries on. Or a user edits a source
 * that it has just read. A split writes from one to three files, as its digest has it.
 */
const SCRIPT = `id=$1 version=$2; shift 2
echo "$id" >> ran
sum=$({ echo "$id $version"; cat /dev/null "$@"; } | sha256sum)
sum=\${sum%% *}
case $id in
  *.split) mkdir -p "out/$id"; for n in 1 2 3; do echo half > "out/$id/$n"; done ;;
  *) echo half > "out/$id" ;;
esac
if [ -e "mishap/$id" ]; then
  mishap=$(cat "mishap/$id"); rm "mishap/$id"
  case $mishap in
    fail) exit 1 ;;
    kill) kill -9 "$(cat pid)" ;;
    interrupt) kill -INT "$(cat pid)"; sleep 600 ;;
    node)
      pid=$$
      until [[ $(ps -ww -o args= -p $pid) == *"--run-dir $PWD/"*" --block"* ]]; do
        pid=$(($(ps -o ppid= -p $pid))); [ $pid -gt 1 ]
      done
      kill -9 $pid; sleep 600 ;;
    edit*) echo "$mishap" >> "$1" ;;
  esac
fi
case $id in
  *.split) rm "out/$id"/[123]; for n in $(seq $((0x\${sum:0:1} % 3 + 1))); do echo "$sum" > "out/$id/$n"; done ;;
  *) echo "$sum" > "out/$id" ;;
esac`;

const digestOf = (id: string, version: number, texts: readonly (string | undefined)[]): string =>
  `${createHash("sha256")
    .update([`${id} ${version}\n`, ...texts].join(""))
    .digest("hex")}\n`;

/** The name of the step that reads a stage's or a task's sources. */
const headOf = ({ splits }: Stage, name: string, dot = "."): string => (splits ? `${name}${dot}split` : name);

class Project {
  readonly dir = tempDir({ shared: "shared", "task.bash": SCRIPT });
  readonly stages: Stage[] = [];
  samples = ["1", "2"];
  #edits = 0;

  constructor(readonly random: Random) {
    for (let index = 0, count = this.pick([3, 4, 5]); index < count; index++) {
      this.stages.push({
        name: `t${index}`,
        axes: this.pick<Axis[]>([[], ["a"], ["a"], ["b"], ["a", "b"]]),
        needs: this.stages.filter(() => random() < 0.55),
        source: this.pick(["file", "folder", "pattern", "none"]),
        readsShared: random() < 0.3,
        splits: random() < 0.35,
        version: 0,
      });
    }
    this.save();
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.random() * items.length)] as T;
  }

  get tasks(): Task[] {
    return this.stages.flatMap((stage) => {
      const as = stage.axes.includes("a") ? this.samples : [undefined];
      const bs = stage.axes.includes("b") ? ["x", "y"] : [undefined];
      return as.flatMap((a) => bs.map((b) => ({ stage, values: { a, b }, id: [stage.name, a, b].join("_") })));
    });
  }

  upstreamOf({ stage, values }: Task): Task[] {
    const agrees = (other: Task): boolean =>
      stage.axes.every((axis) => (other.values[axis] ?? values[axis]) === values[axis]);
    return this.tasks.filter((other) => stage.needs.includes(other.stage) && agrees(other));
  }

  /** One of a task's steps, which is also the name of its output. */
  stepOf({ stage, id }: Task): string {
    return stage.splits ? id + this.pick(["", ".split", ".1", ".2"]) : id;
  }

  sourcesOf({ stage, id }: Task): string[] {
    const names = { none: [], file: ["1"], folder: ["1", "2"], pattern: ["1", "2"] }[stage.source];
    const own = names.map((name) => `src/${id}/${name}`).filter((path) => existsSync(join(this.dir, path)));
    return [...own, ...(stage.readsShared ? ["shared"] : [])];
  }

  /** What each output would hold after a run from scratch, worked out without Blockyard. */
  expected(): Map<string, string> {
    const outputs = new Map<string, string>();
    for (const task of this.tasks) {
      const made = this.upstreamOf(task)
        .map(({ id }) => id)
        .sort()
        .map((id) => outputs.get(id));
      const { id, stage } = task;
      const sum = digestOf(headOf(stage, id), stage.version, [
        ...this.sourcesOf(task).map((path) => this.read(path)),
        ...made,
      ]);
      if (!stage.splits) outputs.set(id, sum);
      else {
        const parts = ["1", "2", "3"].slice(0, (Number.parseInt(sum.charAt(0), 16) % 3) + 1);
        for (const n of parts) outputs.set(`${id}.split/${n}`, sum).set(`${id}.${n}`, digestOf(`${id}.${n}`, 0, [sum]));
        outputs.set(
          id,
          digestOf(
            id,
            0,
            parts.map((n) => outputs.get(`${id}.${n}`)),
          ),
        );
      }
    }
    return outputs;
  }

  save(): void {
    const idOf = ({ name, axes }: Stage): string =>
      [name, ...(["a", "b"] as const).map((axis) => (axes.includes(axis) ? `\${${axis}}` : ""))].join("_");
    const script = "bash -euo pipefail task.bash";
    const needed = '$(LC_ALL=C sort "$BLOCKYARD_NEEDED_FILES")';
    const entries = this.stages.flatMap((stage) => {
      const { name, axes, needs, source, readsShared, splits, version } = stage;
      const id = idOf(stage);
      const folder = `src/${id}`;
      const own = { none: [], file: [`${folder}/1`], folder: [folder], pattern: [`${folder}/*`] }[source];
      const shared = readsShared ? ["shared"] : [];
      const single = needs.filter((need) => need.axes.every((axis) => axes.includes(axis)));
      const wider = needs.find((need) => !single.includes(need) && axes.every((axis) => need.axes.includes(axis)));
      const groupOf = (each: string) => (axes.length > 0 ? { each, group_by: axes } : {});
      const matrix = Object.fromEntries(axes.map((axis) => [axis, axis === "a" ? this.samples : ["x", "y"]]));
      const head = {
        run: `${script} ${headOf(stage, id)} ${version} ${own.length ? `${folder}/*` : ""} ${shared} ${needs.length ? needed : ""}`,
        ...(wider ? groupOf(wider.name) : { matrix }),
        needs: needs.map((need) => need.name),
        inputs: [...own, ...shared, ...single.map((need) => `out/${idOf(need)}`)],
        outputs: `out/${headOf(stage, id)}`,
      };
      if (!splits) return [[name, head]];
      const [split, part] = [headOf(stage, name, "_"), `${name}_part`];
      const found = {
        run: `${script} ${id}.$n 0 "$file"`,
        each: split,
        files: `out/${id.replaceAll("$", "")}.split/{n}`,
        needs: split,
        inputs: "$file",
        outputs: `out/${id}.$n`,
      };
      const group = { run: `${script} ${id} 0 ${needed}`, ...groupOf(part), needs: part, outputs: `out/${id}` };
      return Object.entries({ [split]: head, [part]: found, [name]: group });
    });
    const executors = { here: { workers: { max_workers_per_node: 2 } } };
    this.write("run.json", JSON.stringify({ executors, tasks: Object.fromEntries(entries) }));
    for (const { stage, id } of this.tasks) {
      if (stage.source !== "none" && this.read(`src/${id}/1`) === undefined) this.write(`src/${id}/1`, id);
    }
  }

  /** Makes one change, and says what it was. */
  change(): string {
    const task = this.pick(this.tasks);
    const source = this.pick([...this.sourcesOf(task), "shared"].slice(0, 2));
    const kind = this.pick(["edit", "edit", "match", "delete", "delete", "delete", "sample", "command"]);
    const step = this.stepOf(task);
    if (kind === "edit") this.write(source, `edit ${++this.#edits}`);
    else if (kind === "delete") this.remove(`out/${step}`);
    else if (kind === "command") task.stage.version++;
    else if (kind === "sample") this.samples = this.pick([["1"], ["1", "2"], ["2", "3"], ["1", "2", "3"]]);
    else if (this.read(`src/${task.id}/2`) !== undefined) this.remove(`src/${task.id}/2`);
    else if (["folder", "pattern"].includes(task.stage.source)) this.write(`src/${task.id}/2`, "more");
    this.save();
    return `${kind} ${kind === "edit" ? source : kind === "sample" ? this.samples : step}`;
  }

  read(path: string): string | undefined {
    return existsSync(join(this.dir, path)) ? readFileSync(join(this.dir, path), "utf8") : undefined;
  }

  write(path: string, text: string): void {
    writeFiles(this.dir, { [path]: text });
  }

  remove(path: string): void {
    rmSync(join(this.dir, path), { force: true, recursive: true });
  }

  async run(...flags: string[]): Promise<{ exitCode?: number; stderr: string; ran?: string }> {
    this.write("ran", "");
    const running = runCli(["run", "run.json", ...flags], this.dir);
    this.write("pid", String(running.pid));
    const { exitCode, stderr } = await running;
    return { exitCode, stderr, ran: this.read("ran") };
  }
}

export async function checkRandomHistory(seed: number, rounds: number): Promise<void> {
  const project = new Project(seeded(seed));
  const story: string[] = [];
  const change = (): void => {
    for (let count = project.pick([1, 2, 3]); count > 0; count--) story.push(project.change());
  };
  const told = (stderr: string): string => `seed ${seed}: ${story.join("; ")}\n${stderr}`;
  await project.run();

  for (let round = 0; round < rounds; round++) {
    change();
    const victim = project.pick(project.tasks);
    const mishap = project.pick(["none", "fail", "kill", "kill", "interrupt", "node", `edit in round ${round}`]);
    const [source] = project.sourcesOf(victim);
    if (mishap !== "none" && (source || !mishap.startsWith("edit"))) {
      const step = mishap.startsWith("edit") ? headOf(victim.stage, victim.id) : project.stepOf(victim);
      project.write(`mishap/${step}`, mishap);
      story.push(`${mishap} in ${step}`);
      await project.run("--rerun", headOf(victim.stage, victim.stage.name, "_"));
      if (source && project.random() < 0.5) {
        project.write(source, `after round ${round}`);
        story.push(`edit ${source}`);
      }
      if (project.random() < 0.5) change();
      // The task may have been skipped, or its coordinator killed first.
      project.remove("mishap");
    }

    const { exitCode, stderr } = await project.run();
    story.push("run");
    expect(exitCode, told(stderr)).toBe(0);
    const needed = new Set(project.tasks.flatMap((task) => project.upstreamOf(task)).map(({ id }) => id));
    for (const [id, text] of project.expected()) {
      const found = project.read(`out/${id}`);
      const isIntermediate = needed.has(id) || id.includes(".");
      if (found !== undefined || !isIntermediate) expect(found, `out/${id}, ${told(stderr)}`).toBe(text);
    }

    // Neither a touched source nor a deleted intermediate file is a reason to run.
    for (const path of project.sourcesOf(victim)) utimesSync(join(project.dir, path), round, round);
    if (needed.has(victim.id)) project.remove(`out/${victim.id}`);
    if (victim.stage.splits) project.remove(`out/${victim.id}${project.pick([".split", ".1"])}`);
    story.push(`touch ${victim.id}`);
    const again = await project.run();
    expect([again.exitCode, again.ran], told(again.stderr)).toEqual([0, ""]);
  }
  await expectNoProcesses(project.dir);
}
