// Loaded with `node --import`, it makes this process differ from Linux in the ways that Blockyard meets on macOS.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";

Object.assign(os, { type: () => "Darwin", machine: () => "arm64", platform: () => "darwin" });

// There is no /proc or /sys.
const hidden = (path) => (/^\/(proc|sys)(\/|$)/.test(String(path)) ? `/nonexistent${path}` : path);
for (const name of ["access", "exists", "open", "opendir", "readdir", "readFile", "readlink", "stat"]) {
  for (const [holder, key] of [
    [fs, `${name}Sync`],
    [fs.promises, name],
  ]) {
    const real = holder[key];
    if (real) holder[key] = (path, ...rest) => real(hidden(path), ...rest);
  }
}

// Signalling a group whose last process has ended, and has not been waited for, is not permitted. Here that race is
// always lost.
const kill = process.kill.bind(process);
process.kill = (pid, signal) => {
  const sent = kill(pid, signal);
  if (pid < 0) throw Object.assign(new Error("kill EPERM"), { code: "EPERM", syscall: "kill" });
  return sent;
};

syncBuiltinESMExports();
