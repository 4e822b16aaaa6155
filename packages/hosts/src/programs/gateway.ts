import { Socket } from "node:net";
import { GATEWAY_MARKER } from "../gateway/requests.js";
import { serve } from "../gateway/serve.js";
import { restoreVariables } from "../start-node.js";

restoreVariables();

// `process.stdout` blocks on a full pipe, which would freeze the gateway for as long as the link is cut.
const output = new Socket({ fd: 1, readable: false, writable: true });
output.write(GATEWAY_MARKER);
await serve(process.stdin, output);
process.exit(0);
