import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import { contentHash, locatePackage } from "@blockyard/hosts/system";
import type { Message, Metafile } from "esbuild";
import { keepLocations, leaveAddonsOut } from "./bundle-plugins.js";
import { bundlePython, isPython } from "./python-modules.js";

export interface Bundle {
  /** One ES module, with an inline source map whose sources are absolute paths. For Python, a JSON list of modules. */
  readonly text: string;
  /** What the bundle leaves external is looked up from here. */
  readonly resolveFrom: string;
  /** Of the user's own source files. Unlike `text`, it outlasts a move of the folder and an upgrade of the bundler. */
  readonly digest: string;
  /** The names that the module exports. Absent for CommonJS and Python, whose exports are known only once it has run. */
  readonly exports?: readonly string[];
}

/** Bundles a JavaScript, TypeScript or Python module with its imports. Throws `LOAD_FAILED`. */
export async function bundleModule(path: string): Promise<Bundle> {
  if (isPython(path)) return bundlePython(path);
  const entry = resolve(path);
  if (!existsSync(entry)) {
    const stem = entry.replace(/\.[cm]?[jt]s$/, "");
    const likely = ["ts", "js", "mts", "mjs"].map((ending) => `${stem}.${ending}`).find(existsSync);
    const remedy = likely ? `Did you mean ${basename(likely)}?` : "Check the path";
    throw new BlockyardError("LOAD_FAILED", `There is no module at ${entry}. ${remedy}`);
  }
  locatePackage("esbuild");
  const { build } = await import("esbuild");
  const resolveFrom = dirname(entry);
  try {
    const { outputFiles, metafile } = await build({
      // Not the whole path, in which esbuild would take a folder's `*` for a pattern.
      entryPoints: [`./${basename(entry)}`],
      bundle: true,
      write: false,
      metafile: true,
      platform: "node",
      format: "esm",
      target: "node20",
      sourcemap: "inline",
      sourcesContent: false,
      absWorkingDir: resolveFrom,
      outfile: "/bundle.mjs",
      sourceRoot: "file:///",
      logLevel: "silent",
      external: ["blockyard"],
      plugins: [leaveAddonsOut(resolveFrom), keepLocations],
    });
    return {
      text: outputFiles[0]?.text ?? "",
      resolveFrom,
      digest: digestOf(metafile, resolveFrom),
      exports: exportsOf(metafile),
    };
  } catch (cause) {
    const problems = (cause as { errors?: Message[] }).errors?.map((error) => describe(error, resolveFrom));
    const message = [`Could not bundle ${entry}:`, ...(problems ?? [messageOf(cause)])].join("\n  ");
    throw new BlockyardError("LOAD_FAILED", message, { cause });
  }
}

function describe({ text, location }: Message, folder: string): string {
  const place = location ? `${resolve(folder, location.file)}:${location.line}: ` : "";
  if (text.startsWith("Could not resolve")) return `${place}${text}. Check the path, or install the package`;
  if (text.startsWith("No loader"))
    return `${place}${text}. Only JavaScript, TypeScript and JSON load. Run the rest as commands`;
  return `${place}${text}`;
}

function digestOf({ inputs }: Metafile, folder: string): string {
  const own = Object.keys(inputs).filter((path) => !/(^|\/)node_modules\//.test(path));
  const files = own.map((path) => resolve(folder, path)).filter(existsSync);
  return contentHash(files.map((file) => contentHash(readFileSync(file))).join());
}

function exportsOf({ inputs, outputs }: Metafile): string[] | undefined {
  const [output] = Object.values(outputs);
  const entry = inputs[output?.entryPoint ?? ""];
  return entry?.format === "esm" ? output?.exports : undefined;
}
