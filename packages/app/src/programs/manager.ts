import { runManagerProgram } from "@blockyard/worker-pool/program";
import { SCHEDULERS } from "../config/schedulers.js";

await runManagerProgram(SCHEDULERS);
