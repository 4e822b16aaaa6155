// Messages over a byte stream, for managers and workers too.

export { Connection } from "../connection/connection.js";
export { dialCoordinator } from "../connection/tls.js";
