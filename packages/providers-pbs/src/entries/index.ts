export { pbs } from "../scheduler.js";
