import { resolve } from "node:path";
import { build } from "esbuild";

/** Makes `import text from "./main.ts?browser"` the text of a script for a page. Each bundle's metafile is kept. */
export function browserScripts(metafiles) {
  const bundles = new Map();
  const bundle = async (path) => {
    const { outputFiles, metafile } = await build({
      entryPoints: [path],
      bundle: true,
      minify: true,
      target: "es2022",
      write: false,
      metafile: true,
      // A package's entry point leads to these, though nothing that a page takes from it does.
      external: ["node:*"],
    });
    metafiles.push(metafile);
    return outputFiles[0].text;
  };
  return {
    name: "browser-scripts",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /\?browser$/ }, ({ path, resolveDir }) => ({
        path: resolve(resolveDir, path.replace("?browser", "")),
        suffix: "?browser",
      }));
      onLoad({ filter: /browser/ }, async ({ path, suffix }) => {
        if (suffix !== "?browser") return undefined;
        if (!bundles.has(path)) bundles.set(path, bundle(path));
        return { contents: await bundles.get(path), loader: "text" };
      });
    },
  };
}
