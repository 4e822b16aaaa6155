// Blockyard beside its peers. Each round runs every subject once, so that a noisy minute falls on all of them alike.
// Each figure has processes of its own, so that none is warmed up by another.
import { delimiter, dirname } from "node:path";
import { execa } from "execa";
import { median, runSubject, show, subjectPath } from "./figures.mjs";

const python = process.env.BENCH_PYTHON ?? "python3";
// Parsl starts its interchange and its workers by name.
const pythonEnv = python.includes("/") ? { PATH: `${dirname(python)}${delimiter}${process.env.PATH}` } : {};

const node = (file, ...args) => [process.execPath, subjectPath(file), ...args];
const pythonPeer = (name, modules, sizes) => ({
  command: [python, subjectPath("peers.py"), name],
  version: [python, "-c", `import importlib.metadata as m; print(*map(m.version, "${modules}".split()))`],
  // Blockyard sets this for its workers, and a spinning BLAS thread would be charged to the others.
  env: { ...pythonEnv, OMP_NUM_THREADS: "1" },
  sizes,
});

const tool = (argv, commands) => ({
  command: node("tools.mjs", ...argv),
  version: [argv[0], "--version"],
  sizes: { commands },
});

const FROM_PYTHON = "Blockyard from Python";
const ASE_SIZES = { ase: 400, "ase-overhead": 400 };

/** Sizes are those that take each subject a few seconds. */
const SUBJECTS = {
  Blockyard: {
    command: node("blockyard.mjs"),
    sizes: { startup: 1, functions: 200_000, objects: 200_000, commands: 10_000, latency: 2000 },
  },
  "Blockyard, with a number": { command: node("blockyard.mjs", "--number"), sizes: { objects: 200_000 } },
  "Blockyard, as a string": { command: node("blockyard.mjs", "--string"), sizes: { commands: 5000 } },
  [FROM_PYTHON]: { ...pythonPeer("blockyard", "cloudpickle", { python: 100_000 }), isUnnumbered: true },
  [`${FROM_PYTHON}, with ASE`]: pythonPeer("blockyard", "ase cloudpickle", ASE_SIZES),
  "executorlib, with ASE": pythonPeer("executorlib", "ase executorlib", ASE_SIZES),
  ProcessPoolExecutor: { ...pythonPeer("standard", "", { python: 20_000 }), version: [python, "--version"] },
  Parsl: pythonPeer("parsl", "parsl", { startup: 1, functions: 3000, python: 3000, commands: 1000, latency: 300 }),
  Dask: pythonPeer("dask", "distributed", { startup: 1, functions: 2000, python: 2000, commands: 600, latency: 100 }),
  executorlib: pythonPeer("executorlib", "executorlib", {
    startup: 1,
    functions: 20_000,
    python: 20_000,
    commands: 10_000,
    latency: 1000,
  }),
  // -n1 is the usual way, but GNU true loads a locale when it has an argument. -I and -N0 give it none.
  "xargs -n1": tool(["xargs", "-P2", "-n1"], 10_000),
  "xargs -I": tool(["xargs", "-P2", "-I{}"], 10_000),
  "GNU parallel": tool(["parallel", "-j2", "-N0"], 400),
};

/** The version of each subject that takes part, and its figure in each round. An absent one has neither. */
async function measureAll(figure, { quick, rounds }) {
  const takers = Object.entries(SUBJECTS).filter(([, { sizes }]) => figure in sizes);
  const results = new Map();
  for (const [name, subject] of takers) results.set(name, { version: await versionOf(subject), seen: [] });
  for (let round = 0; round < rounds; round++) {
    for (const [name, { command, sizes, env }] of takers) {
      const { version, seen } = results.get(name);
      const size = quick ? Math.ceil(sizes[figure] / 20) : sizes[figure];
      if (version !== undefined) seen.push((await runSubject(command, { [figure]: size }, env))[figure]);
    }
  }
  return results;
}

async function versionOf({ version, isUnnumbered }) {
  if (!version) return "";
  const { failed, stdout } = await execa(version[0], version.slice(1), { reject: false });
  if (failed) return undefined;
  return isUnnumbered ? "" : /\d[\d.]*/.exec(stdout)?.[0];
}

function comparison(figure, title, unit, judge, ours = "Blockyard") {
  const measure = async (run) => {
    const results = await measureAll(figure, run);
    const medianOf = (name) => median(results.get(name).seen);
    const figures = [...results].map(([name, { version, seen }]) => {
      if (seen.length === 0) return [name, "absent"];
      const range = `${show(Math.min(...seen))} to ${show(Math.max(...seen))}`;
      return [`${name} ${version}`, `${show(medianOf(name), unit)} (${range})`];
    });
    /** Compares with the highest figure among `peers`, all of which must be there. */
    const against = (target, peers, holds) => {
      const absent = [ours, ...peers].filter((name) => results.get(name).seen.length === 0);
      if (absent.length > 0) return { target, seen: `needs ${absent.join(", ")}` };
      const ratio = medianOf(ours) / Math.max(...peers.map(medianOf));
      return { target, seen: show(ratio, " x"), met: holds(ratio) };
    };
    return { figures, targets: judge(against) };
  };
  return { title, measure };
}

const FRAMEWORKS = ["Parsl", "Dask", "executorlib"];

function aseComparison(figure, title) {
  const judge = (against) => [against("less than executorlib", ["executorlib, with ASE"], (ratio) => ratio < 1)];
  return comparison(figure, title, " ms", judge, `${FROM_PYTHON}, with ASE`);
}

export const comparisons = {
  functions: comparison("functions", "no-op functions", "/s", (against) => [
    against("25 x the best peer", FRAMEWORKS, (ratio) => ratio >= 25),
  ]),
  objects: comparison("objects", "no-op functions that take and return a small object", "/s", (against) => [
    against("0.6 x the rate with a number", ["Blockyard, with a number"], (ratio) => ratio >= 0.6),
  ]),
  python: comparison(
    "python",
    "no-op functions, from Python to Python",
    "/s",
    (against) => [
      against("4 x the best peer", FRAMEWORKS, (ratio) => ratio >= 4),
      against("2 x ProcessPoolExecutor", ["ProcessPoolExecutor"], (ratio) => ratio >= 2),
    ],
    FROM_PYTHON,
  ),
  ase: aseComparison("ase", "CPU time of all processes for one small ASE calculation"),
  "ase-overhead": aseComparison(
    "ase-overhead",
    "the same, less the calculation's own, which varies more than the rest",
  ),
  commands: comparison("commands", '["/bin/true"]', "/s", (against) => [
    ...["xargs -n1", "xargs -I"].map((xargs) => against(`0.8 x ${xargs}`, [xargs], (ratio) => ratio >= 0.8)),
    against("ahead of every other peer", [...FRAMEWORKS, "GNU parallel"], (ratio) => ratio > 1),
  ]),
  latency: comparison("latency", "one task, there and back", " ms", (against) => [
    against("under a third of Parsl's", ["Parsl"], (ratio) => ratio < 1 / 3),
  ]),
  startup: comparison("startup", "from launching the program to its first result", " ms", (against) => [
    against("under half of Dask's", ["Dask"], (ratio) => ratio < 1 / 2),
    against("at most 1.2 x executorlib's", ["executorlib"], (ratio) => ratio <= 1.2),
  ]),
};
