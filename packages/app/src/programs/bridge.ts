// What a Python `Executor` starts, with a socket as its standard input. Any other descriptor could leak into jobs.
import { Socket } from "node:net";
import { Bridge } from "../python/bridge.js";

// The terminal may have gone with the Python program, and the blocks must still be released.
process.stderr.on("error", () => {});
// As for the command line, this is then a failed write like a full disk.
process.on("SIGXFSZ", () => {});

const socket = new Socket({ fd: 0, readable: true, writable: true });
// Node's own cannot be written to, and cannot be made as well, which libraries do just by naming it.
Object.defineProperty(process, "stdin", { value: socket });
await new Bridge(socket).ended;
process.exit();
