import { expect, test } from "vitest";
import { SCHEDULERS } from "../../../app/src/config/schedulers.js";
import { rankVariablesIn, slotAsJob } from "../../src/resources/job-environment.js";
import { type NodeSpec, type Slot, WHOLE } from "../../src/resources/types.js";

const node: NodeSpec = {
  name: "n2",
  hostname: "n2",
  cores: [0, 1, 2, 3].map((cpu) => ({ cpus: [cpu], numa: 0 })),
  memoryMb: 4096,
  gpus: [],
  gpuVendor: "unknown",
  pinned: true,
};
const slot: Slot = { node: "n2", cores: [2, 3], coreShares: [WHOLE, WHOLE], gpus: [], memoryMb: 0 };

test("a launcher's variables are hidden, and the job's and the user's are not", () => {
  const hidden = ["SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS", "PMI_FD", "PMIX_NAMESPACE", "OMPI_COMM_WORLD_SIZE"];
  const kept = ["SLURM_JOB_ID", "SLURM_TMPDIR", "SLURM_SUBMIT_DIR", "PMIX_MCA_gds", "OMPI_MCA_btl", "MY_PMI_FD"];
  expect(rankVariablesIn(Object.fromEntries([...hidden, ...kept].map((name) => [name, "1"])), SCHEDULERS)).toEqual(
    hidden,
  );
});

test("under Slurm, the job that a task sees is its slot", () => {
  const seen = slotAsJob(node, slot, { SLURM_JOB_ID: "7", SLURM_NODELIST: "n[1-2]" }, SCHEDULERS);
  expect(seen).toMatchObject({ SLURM_NODELIST: "n2", SLURM_NNODES: "1", SLURM_TASKS_PER_NODE: "2" });
});

test("outside Slurm only Open MPI's binding is set, and only where workers are pinned and the user has not", () => {
  expect(slotAsJob(node, slot, { OMPI_MCA_hwloc_base_binding_policy: "core" }, SCHEDULERS)).toEqual({
    PRTE_MCA_hwloc_default_binding_policy: "none",
  });
  expect(slotAsJob({ ...node, pinned: false }, slot, {}, SCHEDULERS)).toEqual({});
});
