import { basename } from "node:path";
import { bundleCalls } from "./calls.js";
import type { Pack } from "./inputs.js";
import { type RunFile, textInputsOf } from "./load.js";

/** One text with the run file, its tables, its commands and its bundled functions. `loadRunFile` reads it back. */
export async function packRunFile(runFile: RunFile): Promise<string> {
  const calls = [...(await bundleCalls(runFile)).values()];
  const pack: Pack = {
    name: basename(runFile.path),
    text: runFile.text,
    executors: runFile.executorsAsTyped,
    texts: Object.fromEntries(textInputsOf(runFile).map((path) => [path, runFile.inputs.text(path)])),
    bundles: Object.fromEntries(
      calls.map(({ module, bundle: { text, digest, exports } }) => [module, { text, digest, exports }]),
    ),
  };
  return JSON.stringify(pack);
}
