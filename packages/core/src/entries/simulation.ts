// The engine on a virtual clock, with a scheduler and managers to match.

export { workOfLength } from "../simulation/manager.js";
export { between, type Random, seeded } from "../simulation/random.js";
export { Simulation } from "../simulation/simulation.js";
