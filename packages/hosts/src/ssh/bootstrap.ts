import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { machine, type } from "node:os";
import { posix } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { BlockyardError, shellJoin, shellQuote } from "@blockyard/core";
import { stagedPath } from "../files.js";
import { GATEWAY_MARKER } from "../gateway/requests.js";
import { setAsideVariables, shieldedNode } from "../start-node.js";
import type { RemoteShell } from "./shell.js";

const MIN_NODE_MAJOR = 20;

/** bash does not read the login scripts of other shells, and /etc/profile may drop what their rc files added. */
const MERGE_PATHS = `PATH=$PATH:$BLOCKYARD_PATH; unset BLOCKYARD_PATH
case $SHELL in */bash | "") ;; *)
  own=$(echo 'echo; echo blockyard:path; exec printenv PATH' | "$SHELL" -l 2>/dev/null | sed -n '/^blockyard:path$/{n;p;}')
  PATH=\${own:+$own:}$PATH ;;
esac`;

export interface BootstrapOptions {
  readonly host: string;
  /** As the user wrote it. */
  readonly workdir: string;
  readonly nodePath?: string;
  readonly gatewayPath: string;
  notify(message: string): void;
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

/** Holds what is staged, a shipped Node.js and the runs. It lies in the one folder that the nodes are sure to see. */
export function stateDir(workDir: string): string {
  return posix.join(workDir, ".blockyard");
}

/** Takes a fresh shell to the point where the gateway runs in its place. */
export async function bootstrap(shell: RemoteShell, options: BootstrapOptions): Promise<RemoteInfo> {
  await shell.ready();
  const facts = await shell.step(`${MERGE_PATHS}\nprintf '%s\\n' "$(uname -n)" "$(uname -sm)" "- $SSH_CONNECTION"`);
  const { hostname, system, address } = parseFacts(facts.text);
  const workDir = await makeWorkDir(shell, options);
  const { path: nodePath, libraryPath: nodeLibraryPath } = await findNode(shell, workDir, system, options);

  const gateway = await readFile(options.gatewayPath);
  const gatewayPath = stagedPath(stateDir(workDir), "gateway.mjs", gateway);
  if (!(await shell.step(`test -s ${shellQuote(gatewayPath)}`)).ok) await send(shell, gatewayPath, gateway, options);
  await shell.become(shellJoin([...shieldedNode(nodePath, ""), gatewayPath]), GATEWAY_MARKER);
  return { workDir, nodePath, nodeLibraryPath, hostname, address };
}

/** Shell text for a path in which `~` and `$NAME` are expanded there, and nothing else is. */
export function remotePath(path: string): string {
  // Splitting gives plain text, then the name in `${NAME}` or else in `$NAME`, then plain text again.
  const parts = path.replace(/^~(?=\/|$)/, () => "${HOME}").split(/\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))/);
  const render = (part: string, i: number): string =>
    i % 3 === 0 ? shellQuote(part) : `"\${${part}:?is not set there}"`;
  return parts.map((part, i) => (part ? render(part, i) : "")).join("");
}

async function makeWorkDir(shell: RemoteShell, { host, workdir }: BootstrapOptions): Promise<string> {
  const { ok, text } = await shell.step(`(
    builtin cd && folder=${remotePath(workdir)} && command mkdir -p -- "$folder/.blockyard/staged" &&
    CDPATH= builtin cd -- "$folder" && probe=$(mktemp .blockyard/staged/.probe-XXXXXX) && command rm -f "$probe" &&
    echo && pwd)`);
  if (ok) return text.split("\n").at(-1) as string;
  const problem = `Could not write to the workdir ${workdir} on ${host} (${withoutLineNumber(text)})`;
  const remedy = "Set `workdir` to a folder that you can write to and that the compute nodes can see";
  throw new BlockyardError("STAGING_FAILED", `${problem}. ${remedy}`);
}

async function findNode(
  shell: RemoteShell,
  workDir: string,
  system: string,
  options: BootstrapOptions,
): Promise<NodeAnswer & { path: string }> {
  const { host, nodePath, notify } = options;
  const shipped = posix.join(stateDir(workDir), `node-${process.version}-${process.arch}`, "node");
  const named = nodePath === undefined ? undefined : await tryNode(shell, shellQuote(nodePath));
  if (named?.path) return { ...named, path: named.path };
  // It may be meant for compute nodes of another kind.
  if (named) notify(`node_path ${nodePath} cannot be used on ${host} itself (${named.problem})`);
  const found = await tryNode(shell, "node");
  if (found.path) return { ...found, path: found.path };

  let obstacle = `this machine's is built for ${type()} ${machine()}, not ${system}`;
  if (system === `${type()} ${machine()}`) {
    const earlier = await tryNode(shell, shellQuote(shipped));
    if (earlier.path) return { ...earlier, path: shipped };
    notify(`${host} has no usable Node.js (${found.problem}), so this machine's is being copied to ${shipped}`);
    await send(shell, shipped, await readFile(process.execPath), options);
    const copy = await tryNode(shell, shellQuote(shipped));
    if (copy.path) return { ...copy, path: shipped };
    await shell.step(`command rm -rf -- ${shellQuote(posix.dirname(shipped))}`);
    obstacle = `this machine's does not run there (${copy.problem})`;
  }
  const problem = `${host} needs Node.js ${MIN_NODE_MAJOR} or newer (${found.problem}), and ${obstacle}`;
  const remedy =
    "Load a module for it in your login profile there, or install it (from nodejs.org, or conda's nodejs package, " +
    "which suits older systems) and set `node_path` to the program";
  throw new BlockyardError("COMMAND_NOT_FOUND", `${problem}. ${remedy}`);
}

async function tryNode(shell: RemoteShell, program: string): Promise<NodeAnswer> {
  const ask = `${program} -p '"node=" + process.versions.node + " " + process.execPath'`;
  const { text } = await shell.step(
    `(set -- ${program}\n${setAsideVariables("")}\n${ask} && echo "libraries=$LD_LIBRARY_PATH")`,
  );
  return parseNodeAnswer(text);
}

/** gzip's checksum also tells a whole file from one that a lost link cut short. */
async function send(shell: RemoteShell, path: string, content: Buffer, { host }: BootstrapOptions): Promise<void> {
  const script = `file=${shellQuote(path)}; partial=$file.$$.partial
    command mkdir -p -- "\${file%/*}" && gzip -dc >"$partial" && chmod +x "$partial" && command mv -f "$partial" "$file" ||
    { command rm -f "$partial"; false; }`;
  const { ok, text } = await shell.step(script, await promisify(gzip)(content, { level: 1 }));
  if (ok) return;
  const remedy = "Check your disk quota there, or choose another `workdir`";
  throw new BlockyardError("STAGING_FAILED", `Could not write ${path} on ${host} (${text}). ${remedy}`);
}

interface NodeAnswer {
  /** Present if that Node.js will do. */
  readonly path?: string;
  /** The `LD_LIBRARY_PATH` that it needs. */
  readonly libraryPath?: string;
  readonly problem?: string;
}

/** Login scripts may print first. The last three lines are `uname -n`, `uname -sm`, and `SSH_CONNECTION` after a dash. */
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
function withoutLineNumber(complaint: string): string {
  return complaint.replace(/^.*?line \d+: /, "");
}
