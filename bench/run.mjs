// npm run bench -- [NAME...] [--quick] [--rounds N]
import { readdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { InvalidArgumentError, program } from "commander";
import { execa } from "execa";
import { comparisons } from "./measures/comparisons.mjs";
import { solo } from "./measures/solo.mjs";

const measures = { ...comparisons, ...solo };
/** Every other script in this folder is a benchmark that prints its own figures. */
const scripts = readdirSync(new URL(".", import.meta.url))
  .filter((file) => file.endsWith(".mjs") && file !== "run.mjs")
  .map((file) => file.replace(".mjs", ""));
const all = [...Object.keys(measures), ...scripts];

function wholeNumber(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

program
  .name("npm run bench --")
  .addArgument(program.createArgument("[names...]", "what to measure (default: everything)").choices(all))
  .option("--quick", "small sizes and one round, to see that it works")
  .option("--rounds <count>", "how many rounds each median is taken over (default: 5)", wholeNumber)
  .addHelpText("after", "\nPeers: set BENCH_PYTHON to a Python that has parsl, distributed, executorlib and ase.")
  .parse();

const { quick = false, rounds = quick ? 1 : 5 } = program.opts();
const names = program.args.length > 0 ? program.args : all;
const run = { quick, rounds };
const verdicts = [];

console.log(
  `${cpus()[0]?.model}, ${availableParallelism()} CPUs, Node ${process.version}, 2 workers, rounds: ${rounds}`,
);
if (quick) console.log("These sizes are too small for the figures to mean much.");

for (const name of names) {
  console.log(`\n${name}${name in measures ? `: ${measures[name].title}` : ""}`);
  try {
    if (name in measures) print(await measures[name].measure(run));
    else await runScript(name);
  } catch (error) {
    console.log(`  FAILED: ${error.stack}`);
    process.exitCode = 1;
  }
}

const tally = (verdict) => `${verdicts.filter((other) => other === verdict).length} ${verdict}`;
if (verdicts.length > 0) console.log(`\nTargets: ${["met", "MISSED", "not judged"].map(tally).join(", ")}`);
if (names.some((name) => scripts.includes(name))) console.log(`Not counted there: ${scripts.join(", ")}`);

/** `met` is undefined where a peer that the target needs is absent, or the comparison would not be fair. */
function print({ figures, targets }) {
  for (const [label, figure] of figures) console.log(`  ${label.padEnd(44)}${figure}`);
  for (const { target, seen, met } of targets) {
    const verdict = met === undefined ? "not judged" : met ? "met" : "MISSED";
    verdicts.push(verdict);
    console.log(`  ${verdict.padEnd(12)}${target}: ${seen}`);
  }
}

function runScript(name) {
  const path = fileURLToPath(new URL(`${name}.mjs`, import.meta.url));
  return execa(process.execPath, [path, ...(quick ? ["--quick"] : [])], { stdio: "inherit" });
}
