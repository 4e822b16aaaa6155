// Blockyard beside its peers. Each round runs every subject once, so that a noisy minute falls on all of them alike.
import { delimiter, dirname } from "node:path";
import { execa } from "execa";
import { medians, runSubject, show, subjectPath } from "./figures.mjs";

const python = process.env.BENCH_PYTHON ?? "python3";
// Parsl starts its interchange and its workers by name.
const pythonEnv = python.includes("/") ? { PATH: `${dirname(python)}${delimiter}${process.env.PATH}` } : {};

const node = (file, ...args) => [process.execPath, subjectPath(file), ...args];
const pythonPeer = (name, module, sizes) => ({
  command: [python, subjectPath("peers.py"), name],
  version: [python, "-c", `import importlib.metadata as m; print(m.version("${module}"))`],
  env: pythonEnv,
  sizes,
});

const tool = (argv, commands) => ({
  command: node("tools.mjs", ...argv),
  version: [argv[0], "--version"],
  sizes: { commands },
});

/** Sizes are those that take each subject a few seconds. */
const SUBJECTS = {
  Blockyard: {
    command: node("blockyard.mjs"),
    sizes: { startup: 1, functions: 200_000, commands: 10_000, strings: 5000, latency: 2000 },
  },
  Parsl: pythonPeer("parsl", "parsl", { startup: 1, functions: 3000, commands: 1000, latency: 300 }),
  Dask: pythonPeer("dask", "distributed", { startup: 1, functions: 2000, commands: 600, latency: 100 }),
  executorlib: pythonPeer("executorlib", "executorlib", {
    startup: 1,
    functions: 20_000,
    commands: 10_000,
    latency: 1000,
  }),
  // -n1 is the usual way, but GNU true loads a locale when it has an argument. -I and -N0 give it none.
  "xargs -n1": tool(["xargs", "-P2", "-n1"], 10_000),
  "xargs -I": tool(["xargs", "-P2", "-I{}"], 10_000),
  "GNU parallel": tool(["parallel", "-j2", "-N0"], 400),
};

let measured;

/** Figures by subject, for every comparison in this run. An absent subject has none. */
function measureAll({ quick, rounds, names }) {
  measured ??= (async () => {
    const wanted = (figure) => names.includes(figure === "strings" ? "commands" : figure);
    const present = [];
    for (const [name, subject] of Object.entries(SUBJECTS)) {
      const sizes = Object.entries(subject.sizes)
        .filter(([figure]) => wanted(figure))
        .map(([figure, size]) => [figure, quick ? Math.ceil(size / 20) : size]);
      if (sizes.length === 0) continue;
      const version = await versionOf(subject);
      if (version !== undefined)
        present.push({ ...subject, name, version, sizes: Object.fromEntries(sizes), seen: [] });
    }
    for (let round = 0; round < rounds; round++) {
      for (const { command, sizes, env, seen } of present) seen.push(await runSubject(command, sizes, env));
    }
    return Object.fromEntries(present.map(({ name, version, seen }) => [name, { ...medians(seen), version }]));
  })();
  return measured;
}

async function versionOf({ version }) {
  if (!version) return "";
  const { failed, stdout } = await execa(version[0], version.slice(1), { reject: false });
  return failed ? undefined : /\d[\d.]*/.exec(stdout)?.[0];
}

function comparison(figure, title, unit, judge) {
  const measure = async (run) => {
    const results = await measureAll(run);
    const takers = Object.keys(SUBJECTS).filter((name) => figure in SUBJECTS[name].sizes);
    const figures = takers.map((name) =>
      name in results ? [`${name} ${results[name].version}`, show(results[name][figure], unit)] : [name, "absent"],
    );
    if (figure === "commands") figures.splice(1, 0, ["Blockyard, as a string", show(results.Blockyard.strings, unit)]);
    const ours = results.Blockyard[figure];
    /** Compares with the highest figure among `peers`, all of which must be there. */
    const against = (target, peers, holds) => {
      const absent = peers.filter((name) => !(name in results));
      if (absent.length > 0) return { target, seen: `needs ${absent.join(", ")}` };
      const ratio = ours / Math.max(...peers.map((name) => results[name][figure]));
      return { target, seen: show(ratio, " x"), met: holds(ratio) };
    };
    return { figures, targets: judge(against) };
  };
  return { title, measure };
}

const FRAMEWORKS = ["Parsl", "Dask", "executorlib"];

export const comparisons = {
  functions: comparison("functions", "no-op functions", "/s", (against) => [
    against("12 x the best peer", FRAMEWORKS, (ratio) => ratio >= 12),
  ]),
  commands: comparison("commands", '["/bin/true"]', "/s", (against) => [
    ...["xargs -n1", "xargs -I"].map((xargs) => against(`0.8 x ${xargs}`, [xargs], (ratio) => ratio >= 0.8)),
    against("ahead of every other peer", [...FRAMEWORKS, "GNU parallel"], (ratio) => ratio > 1),
  ]),
  latency: comparison("latency", "one task, there and back", " ms", (against) => [
    against("under a third of Parsl's", ["Parsl"], (ratio) => ratio < 1 / 3),
  ]),
  startup: comparison("startup", "from launching the program to its first result", " ms", (against) => [
    against("under half of Dask's", ["Dask"], (ratio) => ratio < 1 / 2),
  ]),
};
