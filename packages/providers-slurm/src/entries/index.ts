export { slurm } from "../scheduler.js";
