// Keeps what a site or `worker_init` has set for tasks, such as the path to an old libstdc++, from our own Node.
import { shellQuote } from "@blockyard/core";

const LOADER_VARIABLES = ["LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT", "DYLD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES"];
/** Node reads these as it starts, and any of them can stop it. */
const VARIABLES = [...LOADER_VARIABLES, "NODE_OPTIONS", "NODE_ICU_DATA", "NODE_V8_COVERAGE", "OPENSSL_CONF"];
/** Says that the variables' real values are under `PREFIX`. */
const SET_ASIDE = "BLOCKYARD_SET_ASIDE";
const PREFIX = "BLOCKYARD_FOR_TASKS_";

/** The library path that this process started with, and so one that suits its Node. */
export const OWN_LIBRARY_PATH: string = process.env.LD_LIBRARY_PATH ?? "";

let differs = false;

/**
 * Bash that sets the variables aside for the Node in `$1`. A Node from a module needs a library path itself, so it gets
 * the first that it starts with: `libraryPath`, none, or the one that was there.
 */
export function setAsideVariables(libraryPath: string): string {
  const starts = '"$1" --version >/dev/null 2>&1';
  const known = `LD_LIBRARY_PATH=${shellQuote(libraryPath)}`;
  return [
    "set +eu",
    `export ${SET_ASIDE}=1`,
    `for by_name in ${VARIABLES.join(" ")}; do`,
    `  [[ ! \${!by_name+set} ]] || export "${PREFIX}$by_name=\${!by_name}"`,
    "  unset $by_name",
    "done",
    `if ${libraryPath ? `${known} ${starts}; then export ${known}\nelif ` : ""}[[ \${!${PREFIX}*} ]] && ! ${starts}; then`,
    `  for by_name in ${LOADER_VARIABLES.join(" ")}; do`,
    `    by_kept=${PREFIX}$by_name`,
    '    [[ ! ${!by_kept+set} ]] || export "$by_name=${!by_kept}"',
    "  done",
    "fi",
  ].join("\n");
}

/** The words that start one of our programs, which must then call `restoreVariables`. */
export function shieldedNode(nodePath: string, libraryPath: string): string[] {
  // A bash whose input is a socket takes itself for a remote login, and without --norc reads ~/.bashrc.
  return ["bash", "--norc", "-c", `${setAsideVariables(libraryPath)}\nexec "$@"`, "blockyard", nodePath];
}

/** What each node runs, with Node and its arguments after it. `aliases` are other paths of the host's Node. */
export function startNodeScript(nodePath: string, aliases: readonly string[], libraryPath: string): string {
  const missing = "has no Node.js at $1. Set node_path to one that the nodes can see";
  return [
    "#!/bin/bash",
    "# Written by Blockyard. Starts its own Node without the libraries and options that are meant for tasks.",
    ...aliases.map(
      (alias) =>
        `[[ $1 != ${shellQuote(nodePath)} || -e $1 || ! -e ${shellQuote(alias)} ]] || set -- ${shellQuote(alias)} "\${@:2}"`,
    ),
    `command -v "$1" >/dev/null || { echo "$(uname -n) ${missing}" >&2; exit 127; }`,
    setAsideVariables(libraryPath),
    'exec "$@"',
    "",
  ].join("\n");
}

/** Puts back what was set aside, so that all that this process starts has it. Node itself has read them by now. */
export function restoreVariables(): void {
  const { env } = process;
  if (env[SET_ASIDE] === undefined) return;
  delete env[SET_ASIDE];
  for (const name of VARIABLES) {
    const value = env[PREFIX + name];
    differs ||= value !== env[name];
    delete env[PREFIX + name];
    if (value === undefined) delete env[name];
    else env[name] = value;
  }
}

/** The words that start another of our programs in the way that this one was started. */
export function ownNode(): string[] {
  return differs ? shieldedNode(process.execPath, OWN_LIBRARY_PATH) : [process.execPath];
}
