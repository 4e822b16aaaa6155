import { workersSchema } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { providerContract } from "../../../packages/core/test/providers/contract.js";
import { htcondor } from "../../../packages/providers-htcondor/src/scheduler.js";
import { blocksOf, linesOf, untilBegun } from "../../recovery-scenarios.js";
import { expectFailure, RUN, runFile } from "../batch-cases.js";
import { asRoot, homes, jobIds, loginHost, onLogin } from "../helpers.js";

providerContract("HTCondor", () => ({
  host: loginHost(),
  folder: homes.login,
  provider: (options) =>
    htcondor.provider(
      htcondor.schema.parse({ type: "htcondor", coresPerNode: 1, ...options }),
      workersSchema.parse({}),
    ),
  forgottenJobId: "999999.0",
  oneNodeOnly: true,
}));

const GATED = { work: { run: "echo 1 >>began.log; until [[ -e go ]]; do sleep 0.1; done" } };

test("a task has a user, a home and a PATH, and the threads, memory and GPU of its own slot", async () => {
  const threads = "$OMP_NUM_THREADS $PYTHON_CPU_COUNT ${MKL_NUM_THREADS-unset}";
  const run = `echo $USER $HOME $(printenv PATH) ${threads} $BLOCKYARD_MEMORY_MB $CUDA_VISIBLE_DEVICES >seen`;
  const provider = { cores_per_node: 2, mem_per_node: "1G", gpus_per_node: 1 };
  const here = runFile(provider, { work: { run, resources: { cores: 1, gpus: 1 } } });
  const { exitCode, stderr } = await here.blockyard(RUN);
  expect(exitCode, stderr).toBe(0);
  expect(here.read("seen")).toMatch(new RegExp(`^hpc ${homes.login} \\S*/usr/bin:/bin 1 1 unset 512 [01]\n$`));
});

test("with no hints, a block has all of the smallest machine that shares the files", async () => {
  const run = "grep -E '^(Cpus|Memory) ' $_CONDOR_MACHINE_AD | sort >seen";
  const here = runFile({ cores_per_node: undefined }, { work: { run } });
  const { exitCode, stderr } = await here.blockyard(RUN);
  expect(exitCode, stderr).toBe(0);
  expect(linesOf(here.dir, "seen")).toEqual(["Cpus = 4", "Memory = 7936"]);
});

test("a job that is held before it runs is reported with the reason, and removed", async () => {
  await expectFailure(runFile({ scheduler_options: ["hold = true"] }), /HTCondor held it: submitted on hold/);
});

test.each([
  ["held", (id: string) => onLogin(`condor_hold -reason 'over the quota' ${id}`), /over the quota/],
  ["evicted", (id: string) => asRoot("login", ["condor_vacate_job", id]), /preempt/],
])("a running job that is %s leaves the queue, and its task runs in another", async (_, act, reason) => {
  const here = runFile({}, GATED);
  const running = here.blockyard(RUN);
  await untilBegun(here.dir, 1);
  const [id = ""] = await jobIds();
  await act(id);
  await untilBegun(here.dir, 2);
  expect(await jobIds()).not.toContain(id);
  here.write({ go: "" });
  expect((await running).exitCode).toBe(0);
  expect(blocksOf(here.dir)).toMatchObject([{ reason: expect.stringMatching(reason) }, {}]);
});

test.each([
  [{ scheduler_options: ["priorty = 1"] }, {}, /priorty = 1' was unused/],
  [{ scheduler_options: ["request_disk = 2 GiB"] }, {}, /ERROR/],
  [{ cores_per_node: 8 }, {}, /No machine that shares this one's files has 8 CPUs; the most are 4 CPUs/],
  [{}, { _CONDOR_FILESYSTEM_DOMAIN: "login.only" }, /needs a shared file system, and this HTCondor pool has none/],
])("plan --check refuses %j %j", async (provider, env, words) => {
  const result = await runFile(provider).blockyard(["plan", "run.yaml", "--check"], { env });
  expect(result.stdout + result.stderr).toMatch(words);
  expect(result.exitCode).not.toBe(0);
  expect(await jobIds(true)).toEqual([]);
});

test("a machine that sees the files under another domain is used once the user says so", async () => {
  const provider = { cores_per_node: 8, scheduler_options: ["should_transfer_files = YES"] };
  const here = runFile(provider, { work: { run: "echo $(hostname) $HOME >seen" } });
  const { exitCode, stderr } = await here.blockyard(RUN);
  expect(exitCode, stderr).toBe(0);
  expect(here.read("seen")).toBe(`far ${homes.login}\n`);
});
