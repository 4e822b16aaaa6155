import { existsSync, readFileSync } from "node:fs";
import { build } from "esbuild";

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const common = { bundle: true, platform: "node", format: "esm", target: "node20", outdir: "dist" };
const present = (entries) => Object.fromEntries(Object.entries(entries).filter(([, path]) => existsSync(path)));

await Promise.all([
  build({
    ...common,
    entryPoints: present({ index: "packages/app/src/index.ts", cli: "packages/app/src/cli/main.ts" }),
    splitting: true,
    external: Object.keys(dependencies),
  }),
  // These run on the cluster, where nothing is installed but Node.
  build({
    ...common,
    entryPoints: present({
      manager: "packages/worker-pool/src/main.ts",
      gateway: "packages/core/src/hosts/gateway/main.ts",
    }),
    outExtension: { ".js": ".mjs" },
    banner: { js: "import{createRequire as __cr}from'node:module';const require=__cr(import.meta.url);" },
  }),
]);
