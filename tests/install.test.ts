import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { expect, test } from "vitest";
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

async function expectWorkingInstall(source: string, flags: string[]): Promise<void> {
  const dir = tempDir(PROJECT);
  const forRegistry = { HOME: env.USER_HOME, NODE_EXTRA_CA_CERTS: env.REGISTRY_CA_CERTS };
  const run = execa({ cwd: dir, env: { ...env, ...forRegistry }, extendEnv: false });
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

// It installs the last commit, not the working tree, and builds it with its own copy of every tool.
test.runIf(process.env.TEST_GIT_INSTALL)("a git URL installs and runs", { timeout: 900_000 }, async () => {
  await expectWorkingInstall(`git+${pathToFileURL(root).href.replace(/\/$/, "")}`, []);
});
