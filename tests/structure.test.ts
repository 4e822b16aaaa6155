import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { build, transformSync } from "esbuild";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { root } from "./helpers.js";

const MAY_IMPORT: Record<string, string[]> = {
  core: [],
  "providers-slurm": ["core"],
  "providers-pbs": ["core"],
  "worker-pool": ["core"],
  app: ["core", "providers-slurm", "providers-pbs", "worker-pool"],
};

const PURE = [
  "{tasks,placement,scaling,blocks,resources,mpi}/**/*.ts",
  "coordinator/engine*.ts",
  "coordinator/engine/**/*.ts",
];
/** node-cron is used only to match a time that it is given. */
const PURE_LIBRARIES = [
  "denque",
  "fastest-levenshtein",
  "node-cron",
  "node:path",
  "node:util",
  "node:v8",
  "tinyqueue",
  "zod",
];
const IMPURE_CODE =
  /\b(?:Date\.now|performance\.now|Math\.random|set(?:Timeout|Interval|Immediate)|fetch)\(|new Date(?:\(\)|(?!\())|(?<![\w.] ?)(?:process|console)\.\w/;

const read = (path: string): string => readFileSync(join(root, path), "utf8");
const dependenciesOf = (folder: string): Record<string, string> =>
  JSON.parse(read(`${folder}/package.json`)).dependencies;

function importsOf(name: string): { file: string; specifier: string }[] {
  return globSync(`packages/${name}/src/**/*.ts`, { cwd: root }).flatMap((file) =>
    [...read(file).matchAll(/(?:^(?:import|export|\}) [^"\n]*from |^import |\bimport\()"([^"]+)"/gm)].map(
      ([, specifier = ""]) => ({ file, specifier }),
    ),
  );
}

test("every package has a place in the order", () => {
  expect(readdirSync(join(root, "packages")).sort()).toEqual(Object.keys(MAY_IMPORT).sort());
});

test.each(Object.entries(MAY_IMPORT))("%s imports only %j and the libraries that it declares", (name, below) => {
  const declared = dependenciesOf(`packages/${name}`);
  const shipped = dependenciesOf(".");
  const imports = importsOf(name);
  const isAllowed = ({ file, specifier }: (typeof imports)[number]): boolean => {
    if (specifier.startsWith(".")) {
      const target = join(dirname(file), specifier);
      return target.startsWith(`packages/${name}/`) || target === "package.json";
    }
    const [first = "", second = ""] = specifier.split("/");
    if (first === "@blockyard") return below.includes(second);
    return isBuiltin(specifier) || (first in declared && declared[first] === shipped[first]);
  };
  expect(imports.length).toBeGreaterThan(0);
  expect(imports.filter((entry) => !isAllowed(entry))).toEqual([]);
});

test("decisions reach no file, socket, process, clock or timer", async () => {
  const { metafile } = await build({
    entryPoints: globSync(PURE, { cwd: join(root, "packages/core/src"), absolute: true }),
    absWorkingDir: root,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    outdir: "unwritten",
    write: false,
    metafile: true,
  });
  const reached = Object.entries(metafile.inputs);
  const faults = reached.flatMap(([file, { imports }]) => {
    const libraries = imports.filter(({ external }) => external).map(({ path }) => path);
    const { code } = transformSync(read(file), { loader: "ts", minifyWhitespace: true });
    const impure = libraries.filter((path) => !path.startsWith(".") && !PURE_LIBRARIES.includes(path));
    return [...impure, ...(IMPURE_CODE.exec(code) ?? [])].map((fault) => `${file}: ${fault}`);
  });
  expect(reached.length).toBeGreaterThan(10);
  expect(faults).toEqual([]);
});
