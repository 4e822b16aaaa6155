// A build touches only what has changed, so it never pulls a file from under a run or a test that is using dist/.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";

export function writeChanged({ path, text }) {
  if (existsSync(path) && readFileSync(path, "utf8") === text) return;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.partial`, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  renameSync(`${path}.partial`, path);
}

export function removeOthers(folder, files) {
  for (const name of readdirSync(folder, { recursive: true })) {
    const path = resolve(folder, name);
    const wanted = files.some((file) => `${file.path}/`.startsWith(`${path}/`));
    if (!wanted) rmSync(path, { recursive: true, force: true });
  }
}
