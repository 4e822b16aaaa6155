import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../tests/helpers.js";
import { jobIn } from "../../core/test/providers/helpers.js";
import { directivesOf, providerOf } from "./helpers.js";

const ONE = "--nodes=1 --nslots=1";

test.each([
  [{}, `--time-limit=3600s ${ONE} --exclusive`],
  [{ coresPerNode: 4, walltime: "36h" }, `--time-limit=129600s ${ONE} --cores-per-slot=4`],
  [{ coresPerNode: 4, exclusive: true, gpusPerNode: 2 }, `--time-limit=3600s ${ONE} --gpus-per-slot=2 --exclusive`],
  [
    { nodesPerBlock: 3, coresPerNode: 2, gpusPerNode: 1, queue: "gpu", account: 1234, walltime: "10m" },
    "--queue=gpu --bank=1234 --time-limit=600s --nodes=3 --nslots=3 --cores-per-slot=2 --gpus-per-slot=1",
  ],
  [{ gpusPerNode: 4, dropDirectives: ["time-limit", "gpus-per-slot"] }, `${ONE} --exclusive`],
  [
    { schedulerOptions: ["#flux: --requires=bigmem", "-o mpibind=off"] },
    `--requires=bigmem -o mpibind=off --time-limit=3600s ${ONE} --exclusive`,
  ],
])("%j asks for %s", (options, directives) => {
  expect(directivesOf(providerOf(options))).toBe(directives);
});

test("a job has its own node count and time", () => {
  const provider = providerOf({ nodesPerBlock: 4, schedulerOptions: ["-t 2h"] });
  expect(directivesOf(provider, { nodes: 2, walltimeMs: 90_000 })).toBe(
    "-t 2h --time-limit=90s --nodes=2 --nslots=2 --exclusive",
  );
  expect(provider.render({ ...jobIn("/run"), nodes: 2 })).toContain("--nodes=2 --tasks-per-node=1");
});

test("the user's own queue, time, cores and GPUs are the block's", () => {
  const provider = providerOf({
    queue: "batch",
    walltime: "5h",
    schedulerOptions: ["-q debug -t30", "--cores-per-slot 4", "-g 2"],
  });
  expect(provider.layout).toMatchObject({ walltimeMs: 1_800_000, exclusive: false, hints: { cores: 4, gpus: 2 } });
  expect(directivesOf(provider)).toContain(
    `--queue=debug --time-limit=1800s ${ONE} --cores-per-slot=4 --gpus-per-slot=2`,
  );
});

test("a warning goes to the managers' launch, and not to the job", () => {
  const provider = providerOf({ schedulerOptions: ["--signal=USR1@90s --urgency=10"] });
  expect(directivesOf(provider)).toMatch(/^--urgency=10 --time-limit/);
  expect(provider.render(jobIn("/run"))).toMatch(/exec flux run .*--signal=USR1@90s/s);
});

test("memory is not asked for, is said once, and caps the manager", () => {
  const provider = providerOf({ coresPerNode: 2, memPerNode: "8G" });
  expect(directivesOf(provider)).not.toMatch(/mem/);
  expect(provider.layout.hints.memoryMb).toBe(8192);
  expect(provider.layout.notices).toEqual([expect.stringMatching(/cannot be asked for memory/)]);
  expect(providerOf({ coresPerNode: 2 }).layout.notices).toEqual([]);
});

test.each([
  [{ schedulerOptions: ["--job-name=mine"] }, /found again by its name/],
  [{ schedulerOptions: ["-x --output out.log"] }, /goes to its log/],
  [{ schedulerOptions: ["-N4"] }, /nodesPerBlock/],
  [{ schedulerOptions: ["-n 8"] }, /coresPerNode/],
  [{ schedulerOptions: ["-t 01:00:00"] }, /such as 90m/],
  [{ schedulerOptions: ["#SBATCH --mem=4G"] }, /options of flux batch/],
  [{ schedulerOptions: ["-q a\nrm -r x"] }, /one line/],
  [{ dropDirectives: ["job-name"] }, /time-limit/],
  [{ nodeType: "shared" }, /needs a core count/],
])("%j is refused", (options, message) => {
  expect(() => providerOf(options)).toThrow(message);
});

test("a path stays text in a directive, or is refused", () => {
  expect(providerOf().render(jobIn('/a "b" #$c\\d'))).toContain('# flux: --cwd="/a \\"b\\" #$c\\\\d"\n');
  for (const folder of ["/a\nb", "/{{id}}", "/a'''b"])
    expect(() => providerOf().render(jobIn(folder))).toThrow(/Flux cannot be given/);
});

test.each([
  ["120", 120],
  ["4294967295", 3600],
  ["7200", 3600],
  ["", 3600],
])("where Flux says that %j seconds are left of an hour, the deadline is in %i", async (left, seconds) => {
  const dir = tempDir({ flux: `#!/bin/sh\n[ "$1" = jobtap ] || echo ${left}\n` });
  const script = providerOf({ launcher: "env" }).render(jobIn(dir, ["printenv", "BLOCKYARD_DEADLINE"]));
  const before = Math.floor(Date.now() / 1000);
  const { stdout } = await execa("bash", ["-c", script], {
    env: { PATH: `${dir}:${process.env.PATH}` },
    stdin: "ignore",
  });
  expect(Number(stdout) - seconds).toBeGreaterThanOrEqual(before - 1);
  expect(Number(stdout) - seconds).toBeLessThanOrEqual(Date.now() / 1000);
});

test("managers start in the job's own instance, though the login profile names another", async () => {
  const dir = tempDir({ ".profile": "export FLUX_URI=local:///outer", flux: "#!/bin/sh\n" });
  const script = providerOf({ launcher: "env", workerInit: "true" }).render(jobIn(dir, ["printenv", "FLUX_URI"]));
  writeFiles(dir, { "job.sh": script });
  const env = { HOME: dir, FLUX_URI: "local:///inner", PATH: `${dir}:${process.env.PATH}` };
  expect((await execa(`${dir}/job.sh`, { env, stdin: "ignore" })).stdout).toBe("local:///inner");
});
