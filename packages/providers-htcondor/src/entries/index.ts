export { htcondor } from "../scheduler.js";
