// Builds dist/: the library, the CLI, the bundles that run on the cluster, the types and the run-file schema.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { browserScripts } from "./browser.mjs";
import { declarations } from "./declarations.mjs";
import { directImports } from "./direct-imports.mjs";
import { licences } from "./licences.mjs";
import { removeOthers, writeChanged } from "./output.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const metafiles = [];
const common = {
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  outdir: "dist",
  write: false,
  metafile: true,
  plugins: [browserScripts(metafiles)],
  banner: { js: "import{createRequire as __cr}from'node:module';const require=__cr(import.meta.url);" },
};
const installed = {
  ...common,
  splitting: true,
  plugins: [...common.plugins, directImports],
  // These two have native parts.
  external: ["esbuild", "ssh2"],
};

const [types, ...bundles] = await Promise.all([
  declarations("dist/types"),
  // Apart, since the CLI's many commands would cut the library into dozens of files, each of which is slow to load.
  build({ ...installed, entryPoints: { cli: "packages/app/src/programs/cli.ts" } }),
  build({
    ...installed,
    entryPoints: { index: "packages/app/src/index.ts", bridge: "packages/app/src/programs/bridge.ts" },
    chunkNames: "library-[hash]",
  }),
  // These run on the cluster, where nothing is installed but Node.
  build({
    ...common,
    entryPoints: { manager: "packages/app/src/programs/manager.ts" },
    plugins: installed.plugins,
    // Of each scheduler, a manager carries only the part for its node.
    alias: Object.fromEntries(
      readdirSync("packages")
        .filter((name) => name.startsWith("providers-"))
        .map((name) => [`@blockyard/${name}`, `./packages/${name}/src/node.ts`]),
    ),
    outExtension: { ".js": ".mjs" },
  }),
  build({
    ...common,
    entryPoints: {
      gateway: "packages/hosts/src/programs/gateway.ts",
      remote: "packages/app/src/programs/remote.ts",
    },
    // A coordinator on a login node is sent its functions bundled, and logs in nowhere.
    external: ["esbuild", "./ssh2-client.js"],
    outExtension: { ".js": ".mjs" },
  }),
]);

metafiles.push(...bundles.map((bundle) => bundle.metafile));
const notices = { path: resolve("dist/LICENSES.txt"), text: licences(metafiles) };
const files = [...types, notices, ...bundles.flatMap((bundle) => bundle.outputFiles)];
for (const file of files) writeChanged(file);

const schema = {
  path: resolve("dist/run-file.schema.json"),
  text: execFileSync(process.execPath, ["dist/cli.js", "schema"], { encoding: "utf8" }),
};
writeChanged(schema);
removeOthers("dist", [...files, schema]);
