// Plans or runs the manual's examples, with stand-ins for the science.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { cliPath, expectNoProcesses, root, runCli, runProgram, tempDir, writeFiles } from "./helpers.js";

const pages = ["README.md", "CONTRIBUTING.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].filter(
  (path) => path.endsWith(".md"),
);
const read = (path: string): string => readFileSync(join(root, path), "utf8");
const FENCE = /^```(\w*)\n(.*?)^```/gms;

/** Examples that need a cluster or an installation, or that build on each other, with the tests that read them. */
const ELSEWHERE: Record<string, RegExp> = {
  "tests/tutorial.test.ts": /^docs\/tutorial\.md/,
  "tests/system/readme.test.ts": /^README\.md sh$/,
  "tests/install.test.ts": /^README\.md console$/,
  "tests/system/one-liners.test.ts": /^docs\/executors\.md console$/,
  "python/tests/test_manual.py": / python$/,
};

const examples = pages
  .filter((page) => page !== "CONTRIBUTING.md")
  .flatMap((page) => [...read(page).matchAll(FENCE)].map(([, language, text = ""]) => ({ page, language, text })))
  .filter(({ page, language }) => !Object.values(ELSEWHERE).some((covers) => covers.test(`${page} ${language}`)));
const written = (wanted: string) => examples.filter(({ language }) => language === wanted);

const STAND_IN = '#!/bin/sh\necho "$@"\n';
const FILES = {
  "molecules.csv": "molecule,smiles,Mem (GB)\nh2o,O,1\nch4,C,2\n",
  "lanes.csv": "sample,lane,reads\na,1,a.fq\na,2,b.fq\n",
  "ids.txt": "7\n8\n",
  "config.txt": "Sizes to try\nname   size\nsmall  1\n",
  "commands.txt": "echo one\necho two\n",
  "a.fq": "@a\n",
  "b.fq": "@b\n",
  "inputs/h2o.in": "",
  "ref/genome.fa": "",
  "filter.py": "",
  "chem.py": "def energy(smiles: str, charge: int = 0): ...\ndef lowest(needs): ...\n",
  "sim.ts": "export const energy = (name: string): number => -name.length;\n",
  simulate: STAND_IN,
  "bin/python": STAND_IN,
  "bin/blockyard": `#!/bin/sh\nexec "${process.execPath}" "${cliPath}" "$@"\n`,
  "config/blockyard/hpc.yaml":
    "here:\n  provider: { type: local, cores_per_node: 4, mem_per_node: 16G, gpus_per_node: 1, oversubscribe: true }\n",
  "pool.yaml": "executors: hpc\n",
  "run.yaml": 'executors: hpc\ntasks:\n  energy: { table: molecules.csv, key: molecule, run: echo "$smiles" }\n',
};

function project(): { dir: string; env: Record<string, string> } {
  const dir = tempDir(FILES);
  return { dir, env: { PATH: `${dir}/bin:${process.env.PATH}`, XDG_CONFIG_HOME: join(dir, "config") } };
}

test("every example is of a kind that is tested", () => {
  expect(examples.filter(({ language = "" }) => !["yaml", "sh", "js", "text"].includes(language))).toEqual([]);
  expect(Object.keys(ELSEWHERE).filter((path) => !existsSync(join(root, path)))).toEqual([]);
});

test.each(written("yaml"))("$page: a run file is planned", async ({ text }) => {
  const { dir, env } = project();
  writeFiles(dir, { "run.yaml": /^tasks:/m.test(text) ? text : `${text}tasks: { any: { run: hostname } }\n` });
  const { exitCode, stdout, stderr } = await runCli(["plan", "run.yaml", "--json"], dir, { env });
  expect(exitCode, stderr).toBe(0);
  expect(JSON.parse(stdout).tasks).toBeGreaterThan(0);
});

test.each(written("sh"))("$page: its commands succeed", async ({ text }) => {
  const { dir, env } = project();
  onTestFinished(async () => {
    for (const [, file = ""] of text.matchAll(/run (\S+).* --detach/g))
      await execa(process.execPath, [cliPath, "cancel", file], { cwd: dir, env, reject: false });
  });
  for (const line of text.trim().split("\n")) {
    const { exitCode, stderr } = await execa("bash", ["-c", line], { cwd: dir, env, stdin: "ignore", reject: false });
    expect(exitCode, `${line}\n${stderr}`).toBe(0);
  }
  await expectNoProcesses(dir);
});

test.each(written("js"))("$page: its program succeeds", async ({ text }) => {
  const { dir, env } = project();
  const { exitCode, stdout, stderr } = await runProgram(text, dir, { env });
  expect(exitCode, stderr).toBe(0);
  expect(stdout).not.toBe("");
});

test("examples/own-provider/ runs a task through its scheduler's commands", async () => {
  const dir = tempDir({
    "bin/jsub": '#!/bin/sh\nsetsid bash "$5" >"$4" 2>&1 &\necho "$! $2" >>"$JOBS"\necho $!\n',
    "bin/jstat": `#!/bin/sh
while read -r id name; do
  if ps -o stat= -p "$id" | grep -qv Z; then printf '{"id":"%s","name":"%s","state":"run"}\\n' "$id" "$name"; fi
done <"$JOBS" | paste -sd, | sed 's/.*/[&]/'
`,
    "bin/jdel": '#!/bin/sh\nshift\nkill "$@" || true\n',
    jobs: "",
  });
  const env = { PATH: `${dir}/bin:${process.env.PATH}`, JOBS: join(dir, "jobs") };
  const { exitCode, stdout, stderr } = await runProgram(read("examples/own-provider/main.mjs"), dir, { env });
  expect(exitCode, stderr).toBe(0);
  expect(stdout).toBe("3");
  await expectNoProcesses(dir);
});

test("every link leads to a file, and to its heading", () => {
  const anchorsOf = (path: string): string[] =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title = ""]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [
      ...read(page)
        .replace(FENCE, "")
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ].flatMap(([link, file, anchor]) => {
      const path = file ? join(dirname(page), file) : page;
      return existsSync(join(root, path)) && (!anchor || anchorsOf(path).includes(anchor)) ? [] : `${page} ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test("the README leads to every page", () => {
  expect(pages.filter((page) => page !== "README.md" && !read("README.md").includes(`(${page})`))).toEqual([]);
});
