import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { posix } from "node:path";
import { BlockyardError, shellJoin, shellQuote } from "@blockyard/core";
import { stagedPath } from "../files.js";
import { GATEWAY_MARKER } from "../gateway/requests.js";
import { shieldedNode } from "../start-node.js";
import { FIND_TRIED_NODE, findOwnNode, type NodeOptions, shipNode, unwritable } from "./host-node.js";
import { type RemoteShell, withoutLineNumber } from "./shell.js";

/** bash does not read the login scripts of other shells, and /etc/profile may drop what their rc files added. */
const MERGE_PATHS = `PATH=$PATH:$BLOCKYARD_PATH; unset BLOCKYARD_PATH
case $SHELL in */bash | "") ;; *)
  own=$(echo 'echo; echo blockyard:path; exec printenv PATH' | "$SHELL" -l 2>/dev/null | sed -n '/^blockyard:path$/{n;p;}')
  PATH=\${own:+$own:}$PATH ;;
esac`;

const ASK_FACTS = `printf '%s\\n' "\${XDG_CACHE_HOME:-$HOME/.cache}/blockyard" "$(getconf GNU_LIBC_VERSION 2>/dev/null)" \\
  "$(uname -n)" "$(uname -sm)" "- $SSH_CONNECTION"`;

export interface BootstrapOptions extends NodeOptions {
  /** As the user wrote it. */
  readonly workdir: string;
  readonly gatewayPath: string;
}

/** What a login found. */
export interface RemoteInfo {
  readonly workDir: string;
  readonly nodePath: string;
  readonly nodeLibraryPath?: string;
  readonly hostname: string;
  /** The address that the server says was dialled. */
  readonly address?: string;
}

/** Holds what is staged, and the runs. It lies in the one folder that the nodes are sure to see. */
export function stateDir(workDir: string): string {
  return posix.join(workDir, ".blockyard");
}

/** Takes a fresh shell to the point where the gateway runs in its place. */
export async function bootstrap(shell: RemoteShell, options: BootstrapOptions): Promise<RemoteInfo> {
  const gateway = await readFile(options.gatewayPath);
  const staged = stagedPath(".blockyard", "gateway.mjs", gateway);
  // These are sent together, ahead of their answers, since each would otherwise cost a round trip.
  const [, facts, { workDir, hasGateway }, own, isStarted] = await Promise.all([
    shell.ready(),
    shell.step(`${MERGE_PATHS}\n${ASK_FACTS}`),
    makeWorkDir(shell, staged, options),
    findOwnNode(shell, options),
    startIfReady(shell, staged, options),
  ]);
  const { hostname, address, ...host } = parseFacts(facts.text);
  const { path: nodePath, libraryPath: nodeLibraryPath } = own.path
    ? { ...own, path: own.path }
    : await shipNode(shell, { ...host, stateDir: stateDir(workDir) }, own.problem ?? "", options);

  const gatewayPath = stagedPath(stateDir(workDir), "gateway.mjs", gateway);
  // Another login may have staged it since this one looked, and then there is no shell left to send it to.
  const problem = hasGateway || isStarted ? undefined : await shell.send(gatewayPath, gateway);
  if (problem !== undefined) throw unwritable(options.host, gatewayPath, problem);
  if (!isStarted) await shell.becomeIf("true", shellJoin([...shieldedNode(nodePath, ""), gatewayPath]));
  await shell.handOver(GATEWAY_MARKER);
  return { workDir, nodePath, nodeLibraryPath, hostname, address };
}

/** After the first login, the gateway is there and the first Node tried will do, so no answer need be waited for. */
function startIfReady(shell: RemoteShell, staged: string, { workdir }: BootstrapOptions): Promise<boolean> {
  const find = `by_gateway=$({ builtin cd && CDPATH= builtin cd -- ${remotePath(workdir)}; } >/dev/null && pwd)/${staged}`;
  const start = `${shellJoin(shieldedNode("", "").slice(0, -1))} "$by_node" "$by_gateway"`;
  return shell.becomeIf(`${FIND_TRIED_NODE} && ${find} && [[ -s $by_gateway ]]`, start);
}

/** Shell text for a path in which `~` and `$NAME` are expanded there, and nothing else is. */
export function remotePath(path: string): string {
  // Splitting gives plain text, then the name in `${NAME}` or else in `$NAME`, then plain text again.
  const parts = path.replace(/^~(?=\/|$)/, () => "${HOME}").split(/\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))/);
  const render = (part: string, i: number): string =>
    i % 3 === 0 ? shellQuote(part) : `"\${${part}:?is not set there}"`;
  return parts.map((part, i) => (part ? render(part, i) : "")).join("");
}

async function makeWorkDir(
  shell: RemoteShell,
  gateway: string,
  { host, workdir }: BootstrapOptions,
): Promise<{ workDir: string; hasGateway: boolean }> {
  const { ok, text } = await shell.step(`(
    builtin cd && folder=${remotePath(workdir)} && command mkdir -p -- "$folder/.blockyard/staged" &&
    CDPATH= builtin cd -- "$folder" && probe=$(mktemp .blockyard/staged/.probe-XXXXXX) && command rm -f "$probe" &&
    echo && { test -s ${gateway}; echo $?; } && pwd)`);
  const [status, workDir = ""] = text.split("\n").slice(-2);
  if (ok) return { workDir, hasGateway: status === "0" };
  const problem = `Could not write to the workdir ${workdir} on ${host} (${withoutLineNumber(text)})`;
  const remedy = "Set `workdir` to a folder that you can write to and that the compute nodes can see";
  throw new BlockyardError("STAGING_FAILED", `${problem}. ${remedy}`);
}

/** Login scripts may print first. The last lines are those of `ASK_FACTS`. */
export function parseFacts(
  text: string,
): Record<"cacheDir" | "libc" | "hostname" | "system", string> & { address?: string } {
  const [connection = "", system = "", hostname = "", libc = "", cacheDir = ""] = text.split("\n").reverse();
  return { cacheDir, libc, hostname, system, address: serverAddressIn(connection) };
}

/** It goes on to ssh, which pastes a host's name into shell commands, so anything but a bare address is dropped. */
function serverAddressIn(connection: string): string | undefined {
  const address = connection.split(" ")[3] ?? "";
  return isIP(address) && !address.includes("%") ? address : undefined;
}
