// A project whose surroundings work against its tasks, for any provider.

/** A library that the loader finds first and cannot use, as it cannot use one that is too old. */
export const OLD_LIBRARY = { "old/libstdc++.so.6": "too old".repeat(100) };
export const LOAD_OLD_LIBRARY = "export LD_LIBRARY_PATH=$PWD/old NODE_OPTIONS=--no-such-option";

export const SPAWNING_CALL = {
  "call.mjs": `import { execSync } from "node:child_process";
    import { writeFileSync } from "node:fs";
    export const spawns = ({ name }) => writeFileSync("call.out", execSync("printenv " + name));`,
};

/** Write what a command, and a program that a call starts, have in `LD_LIBRARY_PATH`. */
export const LIBRARY_PATH_TASKS = {
  command: { run: 'echo "$LD_LIBRARY_PATH $NODE_OPTIONS" >command.out' },
  call: { call: "./call.mjs#spawns", matrix: { name: ["LD_LIBRARY_PATH"] } },
};

export function runFile(provider: object, tasks: object): string {
  return JSON.stringify({ executors: { cpu: { provider: { oversubscribe: true, ...provider } } }, tasks });
}
