import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";

/** Imports modules of core that the package does not export, such as the engine and the simulator. */
export async function importCore(...modules) {
  const folder = mkdtempSync(join(tmpdir(), "blockyard-bench-"));
  const outfile = join(folder, "core.mjs");
  try {
    await build({
      stdin: {
        contents: modules.map((module) => `export * from "./${module}.ts";`).join("\n"),
        resolveDir: fileURLToPath(new URL("../../packages/core/src", import.meta.url)),
      },
      banner: { js: `import{createRequire as __cr}from'node:module';const require=__cr(import.meta.url);` },
      bundle: true,
      platform: "node",
      format: "esm",
      outfile,
    });
    return await import(pathToFileURL(outfile).href);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
