// The command line as it runs on a login node: one file, acting for someone at another machine's terminal.
import { restoreVariables } from "@blockyard/hosts/system";
import { VIEWER_VARIABLE, type Viewer } from "../remote/viewer.js";
import { showCommandsAs } from "../runs/target.js";

restoreVariables();

const { target, screen }: Viewer = JSON.parse(process.env[VIEWER_VARIABLE] ?? "{}");
if (target) showCommandsAs(target);
if (screen) Object.assign(process.stdout, { isTTY: true, ...screen });
await import("./cli.js");
