import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { shellJoin } from "@blockyard/core";
import { openListener } from "../listen.js";
import { fingerprintIn, unknownKey } from "./key-refusals.js";
import type { Login } from "./login.js";
import type { SshQuestion } from "./prompt.js";

/** Sends its argument down the socket and prints the answer. Left without one, it ends ssh, which would try an empty password. */
const HELPER = `
const [, path, question] = process.argv;
const socket = require("node:net").connect(path);
socket.write(JSON.stringify(question ?? "") + "\\n");
const ssh = process.ppid;
socket.on("error", () => {}).pipe(process.stdout);
socket.on("close", () => socket.bytesRead === 0 && process.ppid === ssh && process.kill(ssh, "SIGKILL"));`;

/**
 * Routes the system client's questions to the login, by way of a private socket. The client cannot ask for itself, as it
 * is kept away from the terminal so that Ctrl-C does not cut the link before the jobs are cancelled.
 */
export async function openAskpass(login: Login): Promise<Record<string, string>> {
  const listener = await openListener({ network: false }, (socket) => {
    let text = "";
    socket.setEncoding("utf8").on("data", (chunk: string) => {
      text += chunk;
      if (!text.endsWith("\n")) return;
      answerTo(JSON.parse(text) as string, login).then(
        (answer) => socket.end(`${answer}\n`),
        () => {},
      );
    });
  });
  login.onAbort(listener.close);
  const { path } = listener.endpoints[0] as { path: string };
  const script = join(dirname(path), "askpass");
  const helper = shellJoin([process.execPath, "-e", HELPER, "--", path]);
  await writeFile(script, `#!/bin/sh\nunset NODE_OPTIONS\nexec ${helper} "$1"\n`, { mode: 0o700 });
  // Clients before OpenSSH 8.4 use the program only if there is a display.
  return { SSH_ASKPASS: script, SSH_ASKPASS_REQUIRE: "force", DISPLAY: process.env.DISPLAY ?? "none" };
}

async function answerTo(question: string, login: Login): Promise<string> {
  // Jump hosts are reached under the user's own settings, which may offer to trust a new key.
  const stranger = /authenticity of host '([^' ]+)/.exec(question)?.[1];
  if (stranger) {
    login.abort(unknownKey(stranger, fingerprintIn(question)));
    throw login.signal.reason;
  }
  login.interactive = true;
  // A hardware key shows this until it is touched, and takes no answer.
  if (/^Confirm user presence/.test(question)) return "";
  return login.ask(kindOf(question), question, false);
}

function kindOf(question: string): SshQuestion["kind"] {
  if (/^Enter (passphrase|PIN)/.test(question)) return "passphrase";
  return /'s password:/.test(question) ? "password" : "challenge";
}
