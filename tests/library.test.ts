import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { BlockyardError, type Provider, start, type TaskEvent } from "blockyard";
import { describe, expect, test } from "vitest";
import { isAlive, tempDir, writeFiles } from "./helpers.js";
import { expectFile, failureWith, gate, startIn } from "./library-yards.js";

describe("submit", () => {
  test("runs a function elsewhere, with values travelling by structured clone", async () => {
    const yard = await startIn(tempDir());
    expect(await yard.submit((a, b) => a + b, [1, 2])).toBe(3);
    expect(await yard.submit(async () => process.pid)).not.toBe(process.pid);
    const value = { map: new Map([[1n, new Date(5)]]), bytes: Float64Array.of(1.5), options: { retries: 2 } };
    expect(await yard.submit((same) => same, [value])).toEqual(value);
  });

  test("a typed array has a buffer of its own, on both sides", async () => {
    const yard = await startIn(tempDir());
    const views = [Float64Array.of(1, 2), Uint8Array.of(3), new DataView(new ArrayBuffer(5)), Buffer.from("abc")];
    const { sizes, echo } = await yard.submit(
      (echo) => ({ sizes: echo.map((view) => view.buffer.byteLength), echo }),
      [views],
    );
    expect(sizes).toEqual([16, 1, 5, 3]);
    expect(echo).toStrictEqual(views);
    expect(echo.map((view) => view.buffer.byteLength)).toEqual(sizes);
  });

  test("a failure carries the remote error, and retries are counted", async () => {
    const yard = await startIn(tempDir());
    const diverge = (): never => {
      throw Object.assign(new RangeError("did not converge"), { step: 7 });
    };
    const error = await yard.submit(diverge, [], { retries: 2 }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(BlockyardError);
    expect(error).toMatchObject({ ...failureWith("TASK_FAILED", /did not converge/), attempts: 3 });
    expect(error.cause).toMatchObject({ name: "RangeError", step: 7, stack: expect.stringContaining("converge") });
  });

  test("a call whose output file cannot take what it prints has failed", async () => {
    const dir = tempDir();
    const yard = await startIn(dir, { executors: { one: { workers: { maxWorkersPerNode: 1 } } } });
    const print = (): void => console.log("data");
    await expect(yard.submit(print, [], { stdout: "/dev/full" })).rejects.toMatchObject(
      failureWith("TASK_FAILED", /output file: ENOSPC/),
    );
    await yard.submit(print, [], { stdout: "next" });
    expect(readFileSync(join(dir, "next"), "utf8")).toBe("data\n");
  });

  test("a captured variable is named, with a pointer to load", async () => {
    const yard = await startIn(tempDir());
    const scale = Math.random();
    await expect(yard.submit((x) => x * scale, [1])).rejects.toMatchObject(
      failureWith("CAPTURED_VARIABLE", /scale.*load/s),
    );
  });

  test("an argument that is a promise is awaited, and the others are copied at once", async () => {
    const yard = await startIn(tempDir());
    const settings = { factor: 10 };
    const product = yard.submit((x, { factor }) => x * factor, [yard.submit(() => 4), settings]);
    settings.factor = 0;
    expect(yard.status().tasks.total).toBe(2);
    expect(await product).toBe(40);

    const broken = yard.exec("exit 3");
    await expect(yard.submit((x) => x, [broken])).rejects.toMatchObject({ code: "COMMAND_FAILED", exitCode: 3 });
    const cause = new Error("no input");
    await expect(yard.submit((x) => x, [Promise.reject(cause)])).rejects.toMatchObject({ code: "TASK_FAILED", cause });
  });

  test("higher priority runs first", async () => {
    const dir = tempDir();
    const yard = await startIn(dir, { executors: { one: { workers: { maxWorkersPerNode: 1 } } } });
    const first = yard.submit(gate, ["go"]);
    await expectFile(dir, "go.started");
    const rest = [1, 9, 5].map((priority) => yard.exec(`echo ${priority} >> order`, { priority }));
    writeFiles(dir, { go: "" });
    await Promise.all([first, ...rest]);
    expect(readFileSync(join(dir, "order"), "utf8")).toBe("9\n5\n1\n");
  });

  test("bad input is refused before any block is rented", async () => {
    const yard = await startIn(tempDir());
    const loose = yard.submit as (...args: unknown[]) => Promise<unknown>;
    const same = (x: unknown): unknown => x;
    const cases: [Promise<unknown>, string, RegExp][] = [
      [loose(same, [], { retrys: 1 }), "INVALID_TASK", /options\.retrys: unknown key\. Did you mean retries\?/],
      [loose(same, [], { cores: 1 }), "INVALID_TASK", /belongs under resources/],
      [loose(same, [], { resources: { memory: 4000 } }), "INVALID_TASK", /options\.resources\.memory: .*unit/],
      [loose(same, [], { signal: new AbortController() }), "INVALID_TASK", /controller\.signal/],
      [loose(same, [], { executor: "lokal" }), "INVALID_TASK", /local/],
      [loose(same, [], { resources: { processes: 2 } }), "INVALID_TASK", /Only a command/],
      [loose(same, [], { resources: { cores: 3 } }), "NEVER_FITS", /3 cores/],
      [loose(same, [], { key: "a" }), "INVALID_TASK", /runDir/],
      [loose(same, { retries: 1 }), "INVALID_TASK", /arguments go in a list/],
      [loose(same, [same]), "INVALID_TASK", /structured clone/],
      [loose(undefined), "INVALID_TASK", /export's name/],
      [loose(Math.sqrt, [2]), "INVALID_TASK", /sqrt is built in or bound/],
      [yard.exec([]), "INVALID_TASK", /empty/],
      [yard.exec(["sleep", 1 as never]), "INVALID_TASK", /Word 2 .* number/],
      [yard.exec("true", { env: { "A=B": "c" } }), "INVALID_TASK", /no variable name/],
      [yard.exec("true", { cwd: "~/runs" }), "INVALID_TASK", /options\.cwd: ~ is not expanded/],
      [yard.exec("ls", ["-l"] as never), "INVALID_TASK", /in one list/],
      [loose(same, 1, 2), "INVALID_TASK", /arguments go in a list/],
      [loose(Promise.resolve(1)), "INVALID_TASK", /function itself and not its result/],
    ];
    for (const [task, code, message] of cases) await expect(task).rejects.toMatchObject(failureWith(code, message));
    expect(yard.status().blocks).toEqual([]);
  });
});

describe("exec", () => {
  test("a string is bash, and a list is not", async () => {
    const dir = tempDir();
    const yard = await startIn(dir);
    const env = { WHO: "a b" };
    const result = await yard.exec('echo "$WHO" "$PWD"; echo warning >&2', { cwd: "new/folder", env });
    expect(result).toEqual({ stdout: `a b ${dir}/new/folder\n`, stderr: "warning\n", exitCode: 0 });
    expect((await yard.exec(["echo", "$(false); *"])).stdout).toBe("$(false); *\n");
  });

  test("a non-zero exit rejects, unless told not to", async () => {
    const yard = await startIn(tempDir());
    const command = "echo oops >&2; exit 4";
    await expect(yard.exec(command)).rejects.toMatchObject({ code: "COMMAND_FAILED", exitCode: 4, stderr: "oops\n" });
    await expect(yard.exec(["no-such-program"])).rejects.toThrow(/code 127.*no-such-program: not found$/);
    expect(await yard.exec(command, { reject: false })).toMatchObject({ exitCode: 4, stderr: "oops\n" });
    const late = yard.exec("sleep 600", { reject: false, resources: { walltime: "200ms" } });
    await expect(late).rejects.toMatchObject(failureWith("TASK_TIMEOUT"));
  });

  test("long output is kept in a file that outlives the yard", async () => {
    const yard = await startIn(tempDir());
    const { stdoutFile = "" } = await yard.exec("head -c 3000000 /dev/zero");
    await yard.close();
    expect(readFileSync(stdoutFile)).toHaveLength(3_000_000);
    rmSync(dirname(dirname(stdoutFile)), { recursive: true });
  });
});

describe("load", () => {
  test("ships TypeScript with its imports, and a failure names the user's line", async () => {
    const dir = tempDir({
      "sim.ts": `import { twice } from "./twice.js";
        export const energy = (x: number): number => twice(x);
        export function explode(): never { throw new Error("bang"); }`,
      "twice.ts": `import { EOL } from "node:os"; export const twice = (x: number): number => 2 * x * EOL.length;`,
    });
    const yard = await startIn(dir);
    const sim = await yard.load<{ energy(x: number): number; explode(): never }>(pathToFileURL(join(dir, "sim.ts")));
    await expect(yard.load(join(dir, "sim.js"))).rejects.toThrow("Did you mean sim.ts?");
    rmSync(join(dir, "twice.ts"));
    expect(await yard.submit(sim.energy, [21], { retries: 1 })).toBe(42);
    expect(await sim.energy(2)).toBe(4);
    const { cause } = await yard.submit(sim.explode).catch((error) => error);
    expect(cause.stack).toContain(`${dir}/sim.ts:3`);

    const other = await startIn(dir);
    await expect(other.submit(sim.energy, [1])).rejects.toMatchObject(failureWith("INVALID_TASK", /another yard/));
  });

  test("takes CommonJS", async () => {
    const dir = tempDir({ "old.cjs": `exports.base = (path) => require("node:path").basename(path);` });
    const yard = await startIn(dir);
    const old = await yard.load<{ base(path: string): string }>(join(dir, "old.cjs"));
    expect(await yard.submit(old.base, ["a/b"])).toBe("b");
  });

  test("an add-on that the node lacks is named", async () => {
    const dir = tempDir({
      "sim.mjs": `import fast from "fast-math"; export const run = () => fast;`,
      "node_modules/fast-math/package.json": JSON.stringify({ gypfile: true }),
      "node_modules/fast-math/index.js": "module.exports = 7;",
    });
    const loadIn = async (): Promise<{ run(): Promise<number> }> => (await startIn(dir)).load(join(dir, "sim.mjs"));
    const [present, absent] = [await loadIn(), await loadIn()];
    expect(await present.run()).toBe(7);
    rmSync(join(dir, "node_modules"), { recursive: true });
    await expect(absent.run()).rejects.toMatchObject(failureWith("LOAD_FAILED", /fast-math/));
  });
});

describe("cancelling", () => {
  test("a signal ends a running task's processes, and the tasks that wait", async () => {
    const dir = tempDir();
    const yard = await startIn(dir);
    const controller = new AbortController();
    const { signal } = controller;
    const tasks = [
      yard.exec("sleep 600 & echo $! > pid.partial; mv pid.partial pid; wait", { signal, resources: { cores: 2 } }),
      yard.submit((x) => x, [new Promise(() => {})], { signal }),
    ];
    await expectFile(dir, "pid");
    for (let count = 0; count < 20; count++) tasks.push(yard.exec("touch ran", { signal }));
    controller.abort("enough");
    tasks.push(yard.exec("touch ran", { signal }));
    for (const task of tasks) await expect(task).rejects.toMatchObject({ code: "CANCELLED", cause: "enough" });
    expect(isAlive(Number(readFileSync(join(dir, "pid"), "utf8")))).toBe(false);
    expect(existsSync(join(dir, "ran"))).toBe(false);
    expect(yard.status().tasks).toMatchObject({ total: 23, cancelled: 23, waiting: 0, running: 0 });
  });
});

describe("close", () => {
  test("waits for every task, those with promised arguments too, and takes no more", async () => {
    const yard = await startIn(tempDir());
    const last = yard.submit((x) => x + 1, [yard.submit((x) => x + 1, [yard.submit(() => 1)])]);
    const closed = yard.close();
    await expect(yard.submit(() => 1)).rejects.toMatchObject(failureWith("CLOSED"));
    await closed;
    expect(yard.status().tasks).toMatchObject({ total: 3, succeeded: 3 });
    expect(yard.status().blocks.map(({ state }) => state)).toEqual(["ended"]);
    expect(await last).toBe(3);
  });

  test("rejects, once, for failures that nothing looked at", async () => {
    const yard = await startIn(tempDir());
    void yard.exec("exit 5");
    const seenLate = yard.exec("exit 6");
    await expect.poll(() => yard.status().tasks.failed).toBe(2);
    await seenLate.catch(() => {});
    await expect(yard.close()).rejects.toMatchObject({
      ...failureWith("UNOBSERVED_FAILURE", /^1 task failed/),
      cause: { exitCode: 5 },
    });
    await yard.close();
  });

  test("a failure counts as observed however it is awaited, and not by being logged", async () => {
    const yard = await startIn(tempDir());
    const ignore = (): void => {};
    const ways = [
      async (task: Promise<unknown>) => void (await task),
      (task: Promise<unknown>) => task.then(ignore),
      (task: Promise<unknown>) => task.finally(ignore),
      (task: Promise<unknown>) => Promise.all([task]),
      (task: Promise<unknown>) => Promise.race([task]),
      (task: Promise<unknown>) => new Promise((resolve) => resolve(task)),
    ];
    for (const way of ways) await expect(way(yard.exec([]))).rejects.toThrow("empty");
    const logged = yard.exec([]);
    expect(logged).toBeInstanceOf(Promise);
    expect(inspect(logged)).toContain("Promise");
    await expect(yard.close()).rejects.toThrow(/^1 task failed/);
  });

  test("disposal cancels what is left, and cuts short a close that is waiting", async () => {
    const dir = tempDir();
    const yard = await startIn(dir);
    const tasks = [yard.submit(gate, ["never"]), yard.submit((x) => x, [new Promise(() => {})])];
    await expectFile(dir, "never.started");
    await Promise.all([yard.close(), yard[Symbol.asyncDispose]()]);
    for (const task of tasks) await expect(task).rejects.toMatchObject(failureWith("CANCELLED"));
  });
});

describe("events", () => {
  test("show tasks, blocks and decisions, until taken off", async () => {
    const yard = await startIn(tempDir());
    const tasks: TaskEvent[] = [];
    const seen: string[] = [];
    const onTask = (task: TaskEvent): number => tasks.push(task);
    yard.on("task", onTask);
    yard.on("block", ({ state }) => seen.push(state)).on("scaling", ({ action }) => seen.push(action));
    await yard.submit(function energy() {});
    await yard.submit(function energy(_other?: 1) {});
    await yard.exec("LANG=C /bin/echo hello");
    yard.off("task", onTask);
    await yard.submit(() => {});
    await yard.close();
    expect(tasks.map(({ name }) => name)).toEqual(["energy", "energy#2", "echo"]);
    expect(tasks[0]).toMatchObject({ state: "succeeded", attempts: 1, executor: "local" });
    expect(seen).toEqual(expect.arrayContaining(["scale-out", "running", "ended"]));
    expect(() => yard.on("blocks" as "block", () => {})).toThrow('Did you mean "block"?');
  });
});

describe("start", () => {
  test("a mistyped key is refused, with the likely one", async () => {
    const options = { executors: { cpu: { provider: { type: "slurm", partiton: "a" }, scaling: { maxBlock: 2 } } } };
    const message =
      /partiton: unknown key. Did you mean partition\?\n.*maxBlock: unknown key. Did you mean maxBlocks\?/;
    await expect(start(options as never)).rejects.toMatchObject(failureWith("INVALID_CONFIG", message));
  });

  test("takes a provider of the user's own", async () => {
    class Background implements Provider {
      readonly type = "background";
      readonly layout = { nodes: 1, hints: { cores: 1 }, onHost: true, pollIntervalMs: 100 };
      readonly #jobs = new Map<string, string>();
      render: Provider["render"] = (job) => `exec ${job.managerCommand.map((word) => `'${word}'`).join(" ")}`;
      submit: Provider["submit"] = async (host, { scriptPath, logPath, tag }) => {
        const jobId = String(await host.start(["bash", scriptPath], { logPath, env: { STARTED_BY: this.type } }));
        this.#jobs.set(tag, jobId);
        return { type: "accepted", jobId };
      };
      status: Provider["status"] = async (_, ids) =>
        ids.map((id) => ({ type: isAlive(Number(id)) ? "running" : "gone" }));
      find: Provider["find"] = async (_, tag) => [this.#jobs.get(tag) ?? []].flat();
      cancel: Provider["cancel"] = async (host, ids) => void (await host.run(["bash", "-c", 'kill "$@"', "-", ...ids]));
    }
    const yard = await startIn(tempDir(), { executors: { own: { provider: new Background() } } });
    expect((await yard.exec("echo $STARTED_BY")).stdout).toBe("background\n");

    const partial = start({ executors: { own: { provider: { type: "x", submit: () => {} } as never } } });
    await expect(partial).rejects.toThrow(/executors\.own\.provider\.cancel: a Provider needs a method/);
  });
});
