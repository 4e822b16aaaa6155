// Reads what a login's first commands print. The site's login scripts may have printed anything before it.
import { isIP } from "node:net";

export const MIN_NODE_MAJOR = 20;

export interface NodeAnswer {
  /** Present if that Node.js will do. */
  readonly path?: string;
  /** The `LD_LIBRARY_PATH` that it needs. */
  readonly libraryPath?: string;
  readonly problem?: string;
}

/** The last three lines are `uname -n`, `uname -sm`, and `SSH_CONNECTION` after a dash. */
export function parseFacts(text: string): { hostname: string; system: string; address?: string } {
  const [hostname = "", system = "", connection = ""] = text.split("\n").slice(-3);
  return { hostname, system, address: serverAddressIn(connection) };
}

/** It goes on to ssh, which pastes a host's name into shell commands, so anything but a bare address is dropped. */
function serverAddressIn(connection: string): string | undefined {
  const address = connection.split(" ")[3] ?? "";
  return isIP(address) && !address.includes("%") ? address : undefined;
}

export function parseNodeAnswer(text: string): NodeAnswer {
  const [, version, path] = /^node=(\S+) (.+)$/m.exec(text) ?? [];
  if (version === undefined) {
    const words = withoutLineNumber(text.split("\n")[0] ?? "");
    return { problem: words || "it printed nothing" };
  }
  const libraryPath = /^libraries=(.+)$/m.exec(text)?.[1];
  return Number.parseInt(version, 10) >= MIN_NODE_MAJOR
    ? { path, libraryPath }
    : { problem: `${path} is version ${version}` };
}

/** bash names a line of a script that the user never sees. */
export function withoutLineNumber(complaint: string): string {
  return complaint.replace(/^.*?line \d+: /, "");
}
