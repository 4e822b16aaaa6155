import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { shellJoin } from "@blockyard/core";
import { openListener } from "../listen.js";

/** Sends its argument down the socket and prints the answer. Left without one, it ends ssh, which would try an empty password. */
const HELPER = `
const [, path, question] = process.argv;
const socket = require("node:net").connect(path);
socket.write(JSON.stringify(question ?? "") + "\\n");
const ssh = process.ppid;
socket.on("error", () => {}).pipe(process.stdout);
socket.on("close", () => socket.bytesRead === 0 && process.ppid === ssh && process.kill(ssh, "SIGKILL"));`;

/**
 * Routes the system client's questions to `ask`, by way of a private socket. The client cannot ask for itself, as it
 * is kept away from the terminal so that Ctrl-C does not cut the link before the jobs are cancelled.
 */
export async function openAskpass(
  ask: (question: string) => Promise<string>,
): Promise<{ env: Record<string, string>; close(): void }> {
  const listener = await openListener({ network: false }, (socket) => {
    let text = "";
    socket.setEncoding("utf8").on("data", (chunk: string) => {
      text += chunk;
      if (!text.endsWith("\n")) return;
      ask(JSON.parse(text) as string).then(
        (answer) => socket.end(`${answer}\n`),
        () => {},
      );
    });
  });
  const { path } = listener.endpoints[0] as { path: string };
  const script = join(dirname(path), "askpass");
  const helper = shellJoin([process.execPath, "-e", HELPER, "--", path]);
  await writeFile(script, `#!/bin/sh\nunset NODE_OPTIONS\nexec ${helper} "$1"\n`, { mode: 0o700 });
  // Clients before OpenSSH 8.4 use the program only if there is a display.
  const env = { SSH_ASKPASS: script, SSH_ASKPASS_REQUIRE: "force", DISPLAY: process.env.DISPLAY ?? "none" };
  return { env, close: listener.close };
}
