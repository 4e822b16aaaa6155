import { schedulerRuns } from "../../scheduler-runs.js";
import { batchCases } from "../batch-cases.js";
import { runSubject } from "../helpers.js";

schedulerRuns("Grid Engine", () =>
  runSubject({ type: "gridengine", cores_per_node: 1 }, { provider: { cores_per_node: 3 }, fit: 2 }),
);
batchCases();
