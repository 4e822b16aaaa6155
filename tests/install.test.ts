import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { expectNoProcesses, root, tempDir } from "./helpers.js";

const PROJECT = {
  "package.json": JSON.stringify({ private: true, type: "module" }),
  "tsconfig.json": JSON.stringify({
    compilerOptions: {
      strict: true,
      skipLibCheck: false,
      module: "nodenext",
      target: "es2022",
      outDir: "out",
      rootDir: ".",
    },
  }),
  "run.yaml": `
tasks:
  greet:
    run: echo "hello $name" > "$name.txt"
    matrix: { name: [ada] }
  square:
    call: ./sim.ts#squareOf
    matrix: { x: { from: 1, to: 3 } }
`,
  "sim.ts": `
export const square = (x: number): number => x * x;
export const squareOf = ({ x }: { x: number }): number => square(x);
`,
  "main.ts": `
import { BlockyardError, type ExecutorOptions, NodeList, start } from "blockyard";

const cluster: ExecutorOptions = { provider: { type: "slurm", coresPerNode: 64 }, scaling: { idleTimeout: "30s" } };
// @ts-expect-error: the key is maxBlocks
const mistyped: ExecutorOptions = { scaling: { maxBlock: 2 } };

await using yard = await start();
const sim = await yard.load<typeof import("./sim.js")>("sim.ts");
const sum: number = await yard.submit((a, b) => a + b, [1, yard.submit(sim.square, [2])]);
const squares: number[] = [];
for await (const square of yard.map(sim.square, [1, 2, 3])) squares.push(square);
const { stdout } = await yard.exec(["cat", "ada.txt"], { resources: { cores: 1 } });
const code = await yard.exec("exit 1").catch((error: unknown) => error instanceof BlockyardError && error.code);
const fitting: number = new NodeList([{ name: "n1", cores: 8, memory: "8G" }]).countFitting({ cores: 2 });
console.log(JSON.stringify({ sum, squares, stdout, code, fitting }));

export function neverCalled(): void {
  const run = (job: { basis: "sto-3g" | "cc-pvdz" }): string => job.basis;
  yard.submit(run, [{ basis: "sto-3g" }]);
  yard.map(run, [{ basis: "sto-3g" }], { key: ({ basis }) => basis });
  sim.square(sim.square(2));
  // @ts-expect-error: there is no such basis
  yard.submit(run, [{ basis: "sto-4g" }]);
  // @ts-expect-error: the argument is a number
  yard.submit(sim.square, ["2"]);
  // @ts-expect-error: the argument is missing
  yard.submit(sim.square);
  // @ts-expect-error: the items are numbers
  yard.map(sim.square, ["2"]);
  // @ts-expect-error: there is no such export
  sim.cube;
  yard.on("block", ({ state }) => state === "running");
}
`,
};

/** What `npm test` passes down about this project must not reach the npm of another. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_(package|lifecycle|config_(local_)?prefix)|NODE_ENV$)/i.test(name),
  ),
);

const forRegistry = { HOME: env.USER_HOME, NODE_EXTRA_CA_CERTS: env.REGISTRY_CA_CERTS };
const runIn = (cwd: string) => execa({ cwd, env: { ...env, ...forRegistry }, extendEnv: false });

async function expectWorkingInstall(source: string, flags: string[]): Promise<void> {
  const dir = tempDir(PROJECT);
  const run = runIn(dir);
  await run`npm install --prefer-offline --no-audit --no-fund ${flags} ${source}`;

  const { stdout: summary } = await run`node_modules/.bin/blockyard run run.yaml --json`;
  expect(JSON.parse(summary).tasks).toMatchObject({ total: 4, succeeded: 4 });

  await run`${join(root, "node_modules/.bin/tsc")}`;
  const { stdout, stderr } = await run`node out/main.js`;
  expect(JSON.parse(stdout)).toEqual({
    sum: 5,
    squares: [1, 4, 9],
    stdout: "hello ada\n",
    code: "COMMAND_FAILED",
    fitting: 4,
  });
  expect(stderr).toBe("");
  await expectNoProcesses(dir);
}

test("a packed tarball installs, with no install scripts, and runs", { timeout: 300_000 }, async () => {
  const dir = tempDir();
  const { stdout } = await execa({ cwd: root })`npm pack --silent --ignore-scripts --pack-destination ${dir}`;
  await expectWorkingInstall(join(dir, stdout.split("\n").at(-1) ?? ""), ["--ignore-scripts"]);
});

// These install the last commit, not the working tree, and build it with their own copy of every tool.
describe.runIf(process.env.TEST_GIT_INSTALL)("from git", { timeout: 900_000 }, () => {
  const url = `git+${pathToFileURL(root).href.replace(/\/$/, "")}`;

  test("npm installs the URL, and it runs", () => expectWorkingInstall(url, []));

  test("pip installs the URL, and a program and the command run", async () => {
    const dir = tempDir({
      "main.py":
        "from blockyard import Executor\nwith Executor() as pool:\n    print(pool.submit(pow, 2, 5).result())\n",
    });
    const run = runIn(dir);
    await run`python3 -m venv env`;
    await run`env/bin/pip install ${url}`;
    expect((await run`env/bin/python main.py`).stdout).toBe("32");
    expect((await run`env/bin/blockyard map -k echo ::: a b`).stdout).toBe("a\nb");
  });

  test("the README's lines install the command from a clone", async () => {
    const dir = tempDir();
    await runIn(dir)`git clone --quiet ${root} clone`;
    const lines = readFileSync(join(root, "README.md"), "utf8").match(/(?<=^\$ )(npm install|export) .*/gm) ?? [];
    const script = [...lines, "cd ..", "rm -r clone", "command -v blockyard", "blockyard map -k echo ::: a b"].join(
      "\n",
    );
    const { stdout } = await runIn(join(dir, "clone"))`bash -ec ${script.replaceAll("~/.local", dir)}`;
    expect(stdout.split("\n").slice(-3)).toEqual([join(dir, "bin/blockyard"), "a", "b"]);
  });
});
