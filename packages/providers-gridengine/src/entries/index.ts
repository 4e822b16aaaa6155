export { gridengine } from "../scheduler.js";
