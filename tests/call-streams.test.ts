import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, tempDir } from "./helpers.js";

const MODULE = `
import fs, { closeSync } from "node:fs";
import { Readable } from "node:stream";
import { finished, pipeline } from "node:stream/promises";

const acts = {
  pipeline: (stream) => pipeline(Readable.from(["a", "b"]), stream),
  generator: (stream) => pipeline(async function* () { yield "ab"; }, stream),
  broken: (stream) => pipeline(Readable.from((function* () { stream.write("ab"); throw new Error("x"); })()), stream).catch(() => {}),
  end: (stream) => new Promise((resolve) => stream.end("6162", "hex", resolve)),
  finished: (stream) => finished(stream.end("ab")),
  destroy: (stream) => void (stream.write("ab"), stream.destroy()),
  cork: (stream) => void (stream.cork(), stream.write("ab")),
  close: (stream) => void (stream.write("ab"), closeSync(stream.fd), fs.openSync("own.txt", "a")),
  autoClose: (stream) => pipeline(Readable.from(["ab"]), fs.createWriteStream("", { fd: stream.fd })),
};

export default function ({ act, stream, step }) {
  if (step === "misuse") return acts[act](process[stream]);
  console.log("out");
  console.error("err");
}

export const repeat = () => acts.pipeline(process.stdout);
`;

const ACTS = ["pipeline", "generator", "broken", "end", "finished", "destroy", "cork", "close", "autoClose"];
const ONE_WORKER = "executors: { local: { provider: { type: local, cores_per_node: 1 } } }";

test("a call may pipe to, end, destroy, cork or close its streams, and the next call has its own whole", async () => {
  const rows = ACTS.flatMap((act) =>
    ["stdout", "stderr"].flatMap((to) => [`${act},${to},misuse`, `${act},${to},next`]),
  );
  const dir = tempDir({
    "task.mjs": MODULE,
    "rows.csv": ["act,stream,step", ...rows].join("\n"),
    "run.yaml": `${ONE_WORKER}\ntasks: { t: { table: rows.csv, call: ./task.mjs } }`,
  });
  const run = await runCli(["run", "run.yaml"], dir);
  expect(run.exitCode, run.stdout + run.stderr).toBe(0);
  const logs = async (flag: string): Promise<unknown> => (await runCli(["logs", "run.yaml", flag], dir)).stdout;
  expect(await logs("--stdout")).toBe("about\nout\n".repeat(ACTS.length).trimEnd());
  expect(await logs("--stderr")).toBe("err\naberr\n".repeat(ACTS.length).trimEnd());
  expect(readFileSync(join(dir, "own.txt"), "utf8")).toBe("");
});

test("one worker serves many pipelines, without a warning of leaked listeners", async () => {
  const dir = tempDir({
    "task.mjs": MODULE,
    "rows.csv": ["n", ...Array(30).keys()].join("\n"),
    "run.yaml": `${ONE_WORKER}\ntasks: { t: { table: rows.csv, call: "./task.mjs#repeat" } }`,
  });
  expect((await runCli(["run", "run.yaml"], dir)).exitCode).toBe(0);
  expect((await runCli(["logs", "run.yaml", "--stdout"], dir)).stdout).toBe("ab".repeat(30));
  expect((await runCli(["logs", "run.yaml", "--stderr"], dir)).stdout).toBe("");
});
