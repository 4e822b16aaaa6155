export { flux } from "../scheduler.js";
