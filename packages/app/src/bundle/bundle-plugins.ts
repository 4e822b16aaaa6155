import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Loader, Plugin, TransformFailure } from "esbuild";

/** Packages that exist to build or find an add-on, and those that hold one platform's binary. */
const ADDON_SUPPORT =
  /^(?:bindings|nan|node-addon-api|node-gyp-build|prebuild-install)$|node-pre-gyp$|linux-(?:x64|arm64)/;

/** Compiled code cannot go in a bundle, and may be for another processor anyway. The node loads its own copy. */
export function leaveAddonsOut(resolveFrom: string): Plugin {
  return {
    name: "leave-addons-out",
    setup(build): void {
      build.onResolve({ filter: /^\..*\.node$/ }, ({ path, resolveDir }) => ({
        path: `./${relative(resolveFrom, resolve(resolveDir, path))}`,
        external: true,
      }));
      build.onResolve({ filter: /^[^./#]/ }, ({ path, resolveDir }) =>
        path.endsWith(".node") || isAddon(path, resolveDir) ? { external: true } : undefined,
      );
    },
  };
}

function isAddon(specifier: string, from: string): boolean {
  const name = specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
  const folder = createRequire(join(from, "index.js"))
    .resolve.paths(name)
    ?.map((modules) => join(modules, name))
    .find((candidate) => existsSync(join(candidate, "package.json")));
  if (folder === undefined) return false;
  const manifest = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const needs = Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies });
  return (
    existsSync(join(folder, "binding.gyp")) ||
    Boolean(manifest.gypfile ?? manifest.binary ?? manifest.napi) ||
    String(manifest.main).endsWith(".node") ||
    needs.some((need) => ADDON_SUPPORT.test(need))
  );
}

/** A module that reads a data file beside itself must still look there, not beside the bundle. */
export const keepLocations: Plugin = {
  name: "keep-locations",
  setup(build): void {
    build.onLoad({ filter: /\.[cm]?[jt]s$/ }, async ({ path }) => {
      const source = await readFile(path, "utf8");
      if (!/import\.meta|__dirname|__filename/.test(source)) return undefined;
      const [file, folder, url] = [path, dirname(path), pathToFileURL(path).href].map((text) => JSON.stringify(text));
      const define = {
        "import.meta.url": url,
        "import.meta.filename": file,
        "import.meta.dirname": folder,
        __filename: file,
        __dirname: folder,
      } as Record<string, string>;
      const loader: Loader = path.endsWith("ts") ? "ts" : "js";
      return build.esbuild.transform(source, { loader, define, sourcefile: path, sourcemap: "inline" }).then(
        ({ code }) => ({ contents: code, loader: "js" }),
        (failure: TransformFailure) => ({ errors: failure.errors }),
      );
    });
  },
};
