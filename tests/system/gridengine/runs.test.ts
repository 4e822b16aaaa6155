import { schedulerRuns } from "../../scheduler-runs.js";
import { batchCases } from "../batch-cases.js";
import { runSubject } from "../helpers.js";

schedulerRuns("Grid Engine", () => ({
  ...runSubject({ type: "gridengine", cores_per_node: 1 }, { provider: { cores_per_node: 3 }, fit: 2 }),
  // No master listens there, so only a job's own address leads to it.
  other: async () => ({ SGE_QMASTER_PORT: "6443" }),
}));
batchCases();
