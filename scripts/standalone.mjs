// node scripts/standalone.mjs FOLDER: bundles the built dist/ with its dependencies, for the Python package to carry.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { licences } from "./licences.mjs";

const folder = resolve(process.argv[2]);
process.chdir(fileURLToPath(new URL("..", import.meta.url)));

/** esbuild is a native program, and a wheel is for any machine. */
const NO_ESBUILD = `export function build() {
  throw new Error("the Python package cannot bundle JavaScript. For that, install Blockyard with npm");
}`;
const withoutEsbuild = {
  name: "without-esbuild",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^esbuild$/ }, ({ path }) => ({ path, namespace: "absent" }));
    onLoad({ filter: /^/, namespace: "absent" }, () => ({ contents: NO_ESBUILD }));
  },
};

const { metafile } = await build({
  entryPoints: ["dist/cli.js", "dist/bridge.js"],
  outdir: folder,
  bundle: true,
  splitting: true,
  platform: "node",
  format: "esm",
  target: "node20",
  metafile: true,
  // ssh2 does without its native parts.
  external: ["*.node", "cpu-features"],
  plugins: [withoutEsbuild],
  define: { __dirname: "import.meta.dirname" },
  banner: { js: "import{createRequire as __own}from'node:module';const require=__own(import.meta.url);" },
});

for (const name of readdirSync("dist").filter((name) => name.endsWith(".mjs"))) {
  copyFileSync(join("dist", name), join(folder, name));
}
writeFileSync(join(folder, "package.json"), '{ "type": "module" }\n');
writeFileSync(join(folder, "LICENSES.txt"), `${readFileSync("dist/LICENSES.txt", "utf8")}\n${licences([metafile])}`);
