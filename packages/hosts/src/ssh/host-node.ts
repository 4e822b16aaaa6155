// Finds a Node.js on the host, or puts one there.
import { readFile } from "node:fs/promises";
import { machine, type } from "node:os";
import { posix } from "node:path";
import { BlockyardError, messageOf, shellQuote } from "@blockyard/core";
import { setAsideVariables } from "../start-node.js";
import { TransferMeter, type WatchTransfer } from "../transfer/meter.js";
import { architectureOf, officialNode, whyNoOfficialBuild } from "./official-node.js";
import { type RemoteShell, withoutLineNumber } from "./shell.js";

const MIN_NODE_MAJOR = 20;
/** Shell text that tells whether the Node that was tried last will do, and leaves its real path in `by_node`. */
export const FIND_TRIED_NODE =
  "by_node=${by_said#*node=* } && by_node=${by_node%%$'\\n'*} && [[ $by_said == *libraries=* && -x $by_node ]]";

export interface NodeOptions {
  readonly host: string;
  readonly nodePath?: string;
  /** Whether the official build may be downloaded. It may by default. */
  readonly fetchNode?: boolean;
  readonly onTransfer?: WatchTransfer;
  notify(message: string): void;
}

export interface HostFacts {
  /** `uname -sm`. */
  readonly system: string;
  readonly libc: string;
  /** Blockyard's folder in the account's cache, and its folder in `workdir`. */
  readonly cacheDir: string;
  readonly stateDir: string;
}

interface NodeAnswer {
  /** Present if that Node.js will do. */
  readonly path?: string;
  /** The `LD_LIBRARY_PATH` that it needs. */
  readonly libraryPath?: string;
  readonly problem?: string;
}

type Found = NodeAnswer & { readonly path: string };

/** The Node that the user named, or else that of their login. Without either, why not. */
export async function findOwnNode(shell: RemoteShell, { host, nodePath, notify }: NodeOptions): Promise<NodeAnswer> {
  const named = nodePath === undefined ? undefined : await tryNode(shell, nodePath);
  if (named?.path) return named;
  // It may be meant for compute nodes of another kind.
  if (named) notify(`node_path ${nodePath} cannot be used on ${host} itself (${named.problem})`);
  return tryNode(shell, "node");
}

/** One that was shipped earlier, or else this machine's, or else the official build. `lack` is why one is needed. */
export async function shipNode(
  shell: RemoteShell,
  facts: HostFacts,
  lack: string,
  options: NodeOptions,
): Promise<Found> {
  const { host, fetchNode = true, notify } = options;
  const { system, libc, cacheDir, stateDir } = facts;
  const architecture = architectureOf(system);
  const name = posix.join(`node-${process.version}-${architecture ?? process.arch}`, "node");
  const places = [cacheDir, stateDir].map((folder) => posix.join(folder, name));
  // A copy is in `workdir` only where the account's would not do.
  for (const path of places.toReversed()) {
    const earlier = await tryNode(shell, path);
    if (earlier.path) return { ...earlier, path };
  }

  const lacking = `${host} has no usable Node.js (${lack})`;
  const obstacles: string[] = [];
  if (system === `${type()} ${machine()}`) {
    notify(`${lacking}, so this machine's is being copied to ${places[0]}`);
    const copy = await install(shell, places, await readFile(process.execPath), options);
    if (copy.path) return { ...copy, path: copy.path };
    obstacles.push(`this machine's does not run there (${copy.problem})`);
  } else {
    obstacles.push(`this machine's is built for ${type()} ${machine()}, not ${system}`);
  }

  const refusal = whyNoOfficialBuild(system, libc) ?? (fetchNode ? undefined : "`fetch_node` is false");
  if (refusal) obstacles.push(refusal);
  else {
    const program = await download(shell, architecture as string, lacking, options);
    notify(`${lacking}, so the official build of ${process.version} is being copied to ${places[0]}`);
    const copy = await install(shell, places, program, options);
    if (copy.path) return { ...copy, path: copy.path };
    obstacles.push(`the official build does not run there (${copy.problem})`);
  }
  const problem = `${host} needs Node.js ${MIN_NODE_MAJOR} or newer (${lack}), but ${obstacles.join(", and ")}`;
  throw new BlockyardError("COMMAND_NOT_FOUND", `${problem}. ${OWN_NODE}`);
}

const OWN_NODE =
  "Load a module for Node.js in your login profile there, or install it (conda-forge's nodejs package suits older " +
  "systems) and set `node_path` to the program";

async function download(
  shell: RemoteShell,
  architecture: string,
  lacking: string,
  options: NodeOptions,
): Promise<Buffer> {
  const meter = new TransferMeter("Downloading Node.js", options.onTransfer);
  try {
    return await officialNode(architecture, {
      env: process.env,
      signal: AbortSignal.any([shell.signal, meter.signal]),
      onStart: (url) => {
        options.notify(`${lacking}, so ${url} is being downloaded to this machine`);
        meter.begin({ files: 1 });
      },
      onBytes: (count) => {
        shell.keepOpen("Node.js to be downloaded");
        meter.add(count);
      },
    });
  } catch (cause) {
    for (const signal of [shell.signal, meter.signal]) signal.throwIfAborted();
    const message = `${lacking}, and ${messageOf(cause)}. Or do without the download: ${OWN_NODE.replace("L", "l")}`;
    throw new BlockyardError("STAGING_FAILED", message, { cause });
  } finally {
    meter.end();
  }
}

/** A home may be full, or forbid running programs, and then the next place is tried. */
async function install(
  shell: RemoteShell,
  places: string[],
  program: Buffer,
  options: NodeOptions,
): Promise<NodeAnswer> {
  const [path = "", ...others] = places;
  const meter = new TransferMeter(`Copying Node.js to ${options.host}`, options.onTransfer);
  const unwritten = await shell.send(path, program, meter).finally(() => meter.end());
  const answer = unwritten === undefined ? await tryNode(shell, path) : { problem: unwritten };
  if (answer.path) return { ...answer, path };
  await shell.step(`command rm -rf -- ${shellQuote(posix.dirname(path))}`);
  if (others.length > 0 && (unwritten !== undefined || /Permission denied/.test(answer.problem ?? ""))) {
    options.notify(`${path} cannot be used (${answer.problem}), so Node.js goes to ${others[0]}`);
    return install(shell, others, program, options);
  }
  if (unwritten === undefined) return answer;
  throw unwritable(options.host, path, unwritten);
}

export function unwritable(host: string, path: string, problem: string): BlockyardError {
  const remedy = "Check your disk quota there, or choose another `workdir`";
  return new BlockyardError("STAGING_FAILED", `Could not write ${path} on ${host} (${problem}). ${remedy}`);
}

async function tryNode(shell: RemoteShell, path: string): Promise<NodeAnswer> {
  const program = shellQuote(path);
  const refuseOld = `process.exitCode = +(parseInt(process.versions.node) < ${MIN_NODE_MAJOR})`;
  const ask = `${program} -p '${refuseOld}; "node=" + process.versions.node + " " + process.execPath'`;
  const probe = `set -- ${program}\n${setAsideVariables("")}\n${ask} && echo "libraries=$LD_LIBRARY_PATH"`;
  const { text } = await shell.step(`by_said=$(exec 2>&1; ${probe}); printf '%s\\n' "$by_said"`);
  return parseNodeAnswer(text);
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
