// The manager's bundle, for app to hand its schedulers to.

export { runManagerProgram } from "../programs/manager.js";
