import { describe, expect, test } from "vitest";
import { parseWalltimeMs } from "../src/units.js";
import { directivesIn, job, providerOf, requested } from "./helpers.js";

const PART = ["--nodes=1", "--ntasks-per-node=1"];
const matching = (options: object, pattern: RegExp, workers = {}): string[] =>
  directivesIn(providerOf(options, workers).render(job)).filter((text) => pattern.test(text));

describe("the size of the request", () => {
  test("a core hint asks for that part of a node, with no exclusive flag and no notice", () => {
    const provider = providerOf({ cores_per_node: 4 });
    expect(requested(provider)).toEqual([...PART, "--cpus-per-task=4"]);
    expect(provider.layout).toMatchObject({ exclusive: false, hints: { cores: 4 }, notices: [] });
  });

  test("cores are converted to CPUs by the threads per core", () => {
    expect(matching({ cores_per_node: 4, threads_per_core: 2 }, /cpus/)).toEqual(["--cpus-per-task=8"]);
    const bare = { cores_per_node: 4, threads_per_core: 2, scheduler_options: ["--hint=nomultithread"] };
    expect(matching(bare, /cpus/)).toEqual(["--cpus-per-task=4"]);
  });

  test("with nothing to say how many cores, whole nodes are taken, and the user is told", () => {
    const provider = providerOf({ nodes_per_block: 2 });
    expect(requested(provider)).toEqual(["--nodes=2", "--exclusive", "--mem=0"]);
    expect(provider.layout.notices).toEqual([expect.stringMatching(/2 whole nodes.*charged.*cores_per_node/)]);
  });

  test("on whole nodes the hints only cap, but GPUs are still asked for", () => {
    const provider = providerOf({ node_type: "wholenode", cores_per_node: 4, mem_per_node: "8G", gpus_per_node: 2 });
    expect(requested(provider)).toEqual(["--nodes=1", "--exclusive", "--mem=0", "--gres=gpu:2"]);
    expect(provider.layout.hints).toEqual({ cores: 4, memoryMb: 8192, gpus: 2 });
    expect(provider.layout.notices).toEqual([expect.stringMatching(/beyond the 4 .* will idle/)]);
  });

  test.each([
    [["-c 6"], ["--nodes=1", "--ntasks-per-node=1", "-c 6"]],
    [["--ntasks=6"], ["--nodes=1", "--ntasks=6"]],
    [["#SBATCH --ntasks-per-node 2 -c3"], ["--nodes=1", "--ntasks-per-node 2", "-c3"]],
  ])("the CPU directive %j asks for part of a node and gives the estimate", (scheduler_options, directives) => {
    const provider = providerOf({ scheduler_options });
    expect(requested(provider)).toEqual(directives);
    expect(provider.layout).toMatchObject({ exclusive: false, hints: { cores: 6 } });
  });

  test.each([
    [{}, ["--gres=gpu:2"]],
    [{ gpu_type: "a100" }, ["--gres=gpu:a100:2"]],
    [{ gpu_flag: "gpus-per-node", gpu_type: "a100" }, ["--gpus-per-node=a100:2"]],
    [{ gpu_flag: "gpus", nodes_per_block: 3 }, ["--gpus=6", "--gpus-per-node=2"]],
    [{ gpu_flag: "none" }, []],
    [{ scheduler_options: ["--gpus-per-node=v100:2"] }, ["--gpus-per-node=v100:2"]],
    [{ scheduler_options: ["--gres gpu:2"] }, ["--gres gpu:2"]],
    [{ scheduler_options: ["--gres=tmpdisk:10G"] }, ["--gres=gpu:2,tmpdisk:10G"]],
  ])("2 GPUs per node with %j", (options, directives) => {
    expect(matching({ cores_per_node: 4, gpus_per_node: 2, ...options }, /gres|gpus/)).toEqual(directives);
  });

  test.each([
    [{ gpus_per_node: 2, gpu_flag: "gpus" }, ["--gpus=4", "--gpus-per-node=2"]],
    [{ scheduler_options: ["--gpus=a100:4"] }, ["--gpus=a100:4", "--gpus-per-node=a100:2"]],
    [{ gpus_per_node: 2, gpu_flag: "gpus", drop_directives: ["gpus-per-node"] }, ["--gpus=4"]],
  ])("a total of GPUs is dealt evenly over a block's nodes: %j", (options, flags) => {
    const provider = providerOf({ cores_per_node: 2, nodes_per_block: 2, ...options });
    expect(requested(provider).filter((flag) => flag.startsWith("--gpus"))).toEqual(flags);
  });

  test("a list of accelerators implies the GPUs to ask for", () => {
    expect(matching({ cores_per_node: 4 }, /gres/, { available_accelerators: ["0,1", "2,3"] })).toEqual([
      "--gres=gpu:4",
    ]);
  });
});

describe("memory", () => {
  test.each(["24GB", "24GiB", "24g", 24])("%s requests 24 GiB", (mem_per_node) => {
    expect(matching({ cores_per_node: 4, mem_per_node }, /mem/)).toEqual(["--mem=24G"]);
  });

  test("a bare 24000 is refused, asking for a unit", () => {
    expect(() => providerOf({ mem_per_node: 24000 })).toThrow(/mem_per_node.*Add a unit/);
  });

  test.each([
    [{ memory_flag: "per-cpu" }, ["--mem-per-cpu=3414M"]],
    [{ memory_flag: "per-cpu", threads_per_core: 2 }, ["--mem-per-cpu=1707M"]],
    [{ memory_flag: "per-gpu" }, ["--mem-per-gpu=5G"]],
    [{ memory_flag: "none" }, []],
    [{ memory_flag: "none", exclusive: true }, []],
    [{ memory_flag: "per-cpu", exclusive: true }, ["--mem-per-cpu=3414M"]],
    [{ scheduler_options: ["--mem-per-gpu=5G"] }, ["--mem-per-gpu=5G"]],
    [{ scheduler_options: ["--mem-per-gpu=5G"], exclusive: true }, ["--mem-per-gpu=5G"]],
    [{ memory_flag: "per-cpu", scheduler_options: ["--mem=10240"] }, ["--mem=10240"]],
  ])("%j gives at most one flag, and it covers the hint", (options, directives) => {
    expect(matching({ cores_per_node: 3, mem_per_node: "10G", gpus_per_node: 2, ...options }, /mem/)).toEqual(
      directives,
    );
  });

  test("with no hint, the request holds the workers' shares", () => {
    const workers = { cores_per_worker: 2, mem_per_worker: "3G" };
    expect(matching({ cores_per_node: 8 }, /mem/, workers)).toEqual(["--mem=12G"]);
    expect(matching({ cores_per_node: 8 }, /mem/, { ...workers, max_workers_per_node: 1 })).toEqual(["--mem=3G"]);
    expect(matching({ cores_per_node: 8 }, /mem/)).toEqual([]);
  });

  test("the user's own flag reaches the estimate", () => {
    expect(providerOf({ cores_per_node: 4, scheduler_options: ["--mem-per-cpu=5G"] }).layout.hints.memoryMb).toBe(
      20_480,
    );
  });
});

describe("time", () => {
  test.each([
    ["10m", "00:10:00", 600_000],
    ["36h", "1-12:00:00", 129_600_000],
  ])("%s is written %s, and reads back the same", (walltime, text, ms) => {
    expect(matching({ walltime }, /time/)).toEqual([`--time=${text}`]);
    expect(parseWalltimeMs(text)).toBe(ms);
  });

  test("01:00 is refused as ambiguous", () => {
    expect(() => providerOf({ walltime: "01:00" })).toThrow(/walltime.*hours or minutes/);
  });

  test("the user's --time is the wall time, until a budget shortens it", () => {
    const provider = providerOf({ scheduler_options: ["-t 90"] });
    const times = (walltimeMs: number): string[] =>
      directivesIn(provider.render({ ...job, walltimeMs })).filter((text) => /^(-t|--time)/.test(text));
    expect(provider.layout.walltimeMs).toBe(5_400_000);
    expect(times(5_400_000)).toEqual(["-t 90"]);
    expect(times(600_000)).toEqual(["--time=00:10:00"]);
  });
});

describe("directives of the user's own", () => {
  test("each replaces the generated one of its kind, however it is spelt", () => {
    const options = { partition: "a", account: 1234, scheduler_options: ["-p b", "--requeue", "--acc=x", "-N2"] };
    expect(matching(options, /^(-p|-N|--part|--acc|--nodes|--.*requeue)/)).toEqual([
      "-p b",
      "--requeue",
      "--acc=x",
      "-N2",
    ]);
    expect(providerOf(options).layout.nodes).toBe(2);
  });

  test("any generated directive can be dropped", () => {
    const full = {
      partition: "p",
      account: "a",
      qos: "q",
      constraint: "c",
      cores_per_node: 2,
      mem_per_node: 1,
      gpus_per_node: 1,
    };
    for (const options of [full, { ...full, exclusive: true }]) {
      for (const text of matching(options, /./)) {
        const name = text.replace(/=.*/, "");
        expect(matching({ ...options, drop_directives: [name] }, new RegExp(`^${name}(=|$)`))).toEqual([]);
      }
    }
  });

  test("the tag moves to the comment when the user names the job", () => {
    expect(matching({ scheduler_options: ["-J mine"] }, /-J|job-name|comment/)).toEqual([
      `--comment=${job.tag}`,
      "-J mine",
    ]);
  });

  test("nodes that were set aside join the user's exclusions", () => {
    const script = providerOf({ scheduler_options: ["-x n[1-2]"] }).render({ ...job, avoidHosts: ["n7", "n9"] });
    expect(directivesIn(script).filter((text) => /exclude|-x/.test(text))).toEqual(["--exclude=n7,n9,n[1-2]"]);
  });

  test("the launcher can be replaced", () => {
    expect(providerOf({ launcher: "srun -u -N{nodes}", nodes_per_block: 3 }).render(job)).toMatch(
      /\nsrun -u -N3 node manager.mjs\n$/,
    );
    expect(providerOf({ launcher: "wrap {command} ${end}" }).render(job)).toMatch(
      /\nwrap node manager.mjs \$\{end\}\n$/,
    );
  });
});

test.each([
  [
    { scheduler_options: ["--mem=1G", "--mem-per-cpu=1G"] },
    /scheduler_options\[1\]: --mem-per-cpu=1G and --mem=1G both/,
  ],
  [{ cores_per_node: 4, scheduler_options: ["-c 8"] }, /-c 8 asks for 8 CPUs .* `cores_per_node` is 4/],
  [{ cores_per_node: 4, scheduler_options: ["--ntasks-per-node=2"] }, /2 CPUs .* `cores_per_node` is 4/],
  [{ nodes_per_block: 2, scheduler_options: ["--nodes=3"] }, /3 nodes, but `nodes_per_block` is 2/],
  [{ nodes_per_block: 2, scheduler_options: ["-n1"] }, /does not divide evenly/],
  [{ scheduler_options: ["-N 2-4"] }, /not one number of nodes/],
  [{ mem_per_node: "8G", scheduler_options: ["--mem=4G"] }, /4G on each node, but `mem_per_node` is 8G/],
  [{ gpus_per_node: 2, scheduler_options: ["--gres=gpu:a100:4"] }, /4 GPUs .* `gpus_per_node` is 2/],
  [{ walltime: "1h", scheduler_options: ["--time=30"] }, /30m, but `walltime` is 1h/],
  [{ scheduler_options: ["--time=1h"] }, /not a time that Slurm reads/],
  [{ exclusive: false, scheduler_options: ["--exclusive"] }, /whole nodes, but `exclusive` is false/],
  [{ node_type: "shared" }, /node_type: shared needs a core count/],
  [{ node_type: "shared", cores_per_node: 2, nodes_per_block: 2 }, /one node at most/],
  [{ node_type: "shared", cores_per_node: 2, exclusive: true }, /part of a node/],
  [{ memory_flag: "per-gpu", cores_per_node: 2, mem_per_node: 1 }, /Set `gpus_per_node`/],
  [{ memory_flag: "per-cpu", mem_per_node: 1 }, /Set `cores_per_node`/],
  [{ scheduler_options: ["--array=1-5"] }, /several jobs of one block/],
  [{ scheduler_options: ["-n2", "--gpus-per-task=1"] }, /only one task's GPUs/],
  [{ scheduler_options: ["-W"] }, /keep sbatch from/],
  [{ scheduler_options: ["-J a", "--comment=b"] }, /Leave one of them/],
  [{ scheduler_options: ["--comment=two words"] }, /"words" is not an sbatch option/],
  [{ scheduler_options: ["-J it's"] }, /never closed/],
  [{ scheduler_options: ["-J a\necho b"] }, /one line/],
  [{ account: "a\necho b" }, /account: must be one line/],
  [{ drop_directives: ["memory"] }, /not a directive that Blockyard writes/],
  [{ launcher: "srun -N{node}" }, /\{node\} is not a placeholder/],
])("%j is refused", (options, message) => {
  expect(() => providerOf(options)).toThrow(
    expect.objectContaining({ code: "INVALID_CONFIG", message: expect.stringMatching(message) }),
  );
});

describe("a range of sizes", () => {
  const range = { nodes_per_block: { min: 1, max: 8 } };

  test.each([1, 3, 8])("a job of %i nodes has the script of a block of that fixed size", (nodes) => {
    for (const more of [{}, { gpus_per_node: 2, gpu_flag: "gpus" }, { launcher: "srun -N{nodes}" }]) {
      const fixed = providerOf({ ...more, nodes_per_block: nodes }).render(job);
      expect(providerOf({ ...more, ...range }).render({ ...job, nodes })).toBe(fixed);
    }
  });

  test("min is 1 unless given, and a range of one size is that size", () => {
    expect(providerOf({ nodes_per_block: { max: 8 } }).layout).toMatchObject({
      minNodes: 1,
      nodes: 8,
      notices: [expect.stringContaining("1 to 8 whole nodes")],
    });
    expect(providerOf({ nodes_per_block: { min: 2, max: 2 } }).layout).toEqual(
      providerOf({ nodes_per_block: 2 }).layout,
    );
  });

  test.each([
    [{ scheduler_options: ["-N 8"] }, /-N 8 suits one size of block, and `nodes_per_block` allows 1 to 8 nodes/],
    [{ scheduler_options: ["-n 8"] }, /suits one size.*Use --ntasks-per-node/],
    [{ scheduler_options: ["--gpus=8"] }, /suits one size.*Use `gpus_per_node`/],
    [{ scheduler_options: ["-w n1,n2"] }, /suits one size/],
    [{ drop_directives: ["nodes"] }, /without --nodes suits one size/],
    [{ node_type: "shared", cores_per_node: 2 }, /one node at most/],
    [{ nodes_per_block: { min: 4, max: 2 } }, /`min` is above `max`/],
    [{ nodes_per_block: { min: 2 } }, /nodes_per_block.max: is missing/],
    [{ nodes_per_block: { min: 0, max: 2 } }, /nodes_per_block.min: must be at least 1/],
    [{ nodes_per_block: 0 }, /nodes_per_block: must be at least 1/],
    [{ nodes_per_block: "1-8" }, /min.*max/],
    [{ nodes_per_block: [1, 8] }, /min.*max/],
  ])("%j is refused", (options, message) => {
    expect(() => providerOf({ ...range, ...options })).toThrow(message);
  });
});
