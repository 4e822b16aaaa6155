import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { build, transformSync } from "esbuild";
import { globSync } from "tinyglobby";
import { describe, expect, test } from "vitest";
import { root, tempDir } from "./helpers.js";

const MAY_IMPORT: Record<string, string[]> = {
  core: [],
  "providers-slurm": ["core"],
  "providers-pbs": ["core"],
  "worker-pool": ["core"],
  app: ["core", "providers-slurm", "providers-pbs", "worker-pool"],
};

/** Whatever these import must be pure too. */
const PURE = [
  ...["blocks", "coordinator/engine", "mpi", "placement", "resources", "scaling", "simulation", "tasks"].map(
    (folder) => `core/src/${folder}/**/*.ts`,
  ),
  "app/src/simulate/**/*.ts",
  "app/src/scheduling/node-list.ts",
  // Providers act only through the host that they are given. `grant` reads the clock, and the options reach SSH's.
  "core/src/providers/batch/!(fields).ts",
  "providers-*/src/!(grant|options|provider).ts",
];
/** node-cron is used only to match a time that it is given. */
const PURE_LIBRARIES = [
  ...["denque", "fastest-levenshtein", "node-cron", "pure-rand", "tinyqueue", "zod"],
  ...["node:path", "node:util", "node:v8"],
];
const IMPURE_GLOBALS = [
  ...["process", "console", "globalThis", "global", "fetch", "crypto", "performance", "Date.now", "Math.random"],
  ...["setTimeout", "setInterval", "setImmediate", "queueMicrotask", "AbortSignal.timeout"],
];

const IMPORT = /(?:^(?:import|export|\}) [^"\n]*from |^import |\b(?:import|require)\()"([^"]+)"/gm;

const read = (path: string): string => readFileSync(join(root, path), "utf8");
const dependenciesOf = (folder: string): Record<string, string> =>
  JSON.parse(read(`${folder}/package.json`)).dependencies;

/** `@scope/name/part` and `name/part` are parts of `@scope/name` and `name`. */
const libraryOf = (specifier: string): string => specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");

function forbiddenImports(file: string, source: string): string[] {
  const name = file.split("/")[1] ?? "";
  const isAllowed = (specifier: string): boolean => {
    if (specifier.startsWith(".")) {
      const target = join(dirname(file), specifier);
      return target.startsWith(`packages/${name}/src/`) || target === "package.json";
    }
    const library = libraryOf(specifier);
    if (library.startsWith("@blockyard/")) return MAY_IMPORT[name]?.includes(specifier.split("/")[1] ?? "") ?? false;
    if (isBuiltin(specifier)) return true;
    const declared = dependenciesOf(`packages/${name}`)[library];
    return declared !== undefined && declared === dependenciesOf(".")[library];
  };
  return [...source.matchAll(IMPORT)].flatMap(([, specifier = ""]) => (isAllowed(specifier) ? [] : [specifier]));
}

/** esbuild replaces only real uses of a global: not a local of that name, a property, a string or a comment. */
function impureGlobalsIn(source: string): string[] {
  const define = Object.fromEntries(IMPURE_GLOBALS.map((name) => [name, JSON.stringify(`impure:${name}`)]));
  // A constant, which only labels what node:v8 writes.
  define["process.versions.node"] = '"version"';
  const { code } = transformSync(source, { loader: "ts", define, minifyWhitespace: true });
  const uses = code.matchAll(/"impure:([\w.]+)"|new Date\b(?!\([^)])/g);
  return [...uses].map(([text, name]) => name ?? text);
}

/** What is impure in these files and in all that they import, as `file: fault`. */
async function impuritiesFrom(folder: string, entryPoints: string[]): Promise<string[]> {
  const { metafile } = await build({
    entryPoints,
    absWorkingDir: folder,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    outdir: "unwritten",
    write: false,
    metafile: true,
  });
  return Object.entries(metafile.inputs).flatMap(([file, { imports }]) => {
    const libraries = imports.flatMap(({ external, path }) => (external && !path.startsWith(".") ? [path] : []));
    const impure = libraries.filter((path) => !PURE_LIBRARIES.includes(libraryOf(path)));
    const globals = impureGlobalsIn(readFileSync(join(folder, file), "utf8"));
    return [...impure, ...globals].map((fault) => `${file}: ${fault}`);
  });
}

function sources(pattern: string): string[] {
  const files = globSync(`packages/${pattern}`, { cwd: root });
  expect(files, `files that match ${pattern}`).not.toEqual([]);
  return files;
}

test("every package has a place in the order", () => {
  expect(readdirSync(join(root, "packages")).sort()).toEqual(Object.keys(MAY_IMPORT).sort());
});

test.each(Object.entries(MAY_IMPORT))("%s imports only %j and the libraries that it declares", (name) => {
  const faults = sources(`${name}/src/**/*.ts`).flatMap((file) =>
    forbiddenImports(file, read(file)).map((specifier) => `${file}: ${specifier}`),
  );
  expect(faults).toEqual([]);
});

test("decisions reach no file, socket, process, clock or timer", async () => {
  expect(await impuritiesFrom(root, PURE.flatMap(sources))).toEqual([]);
});

describe("the checks catch", () => {
  test.each([
    ['import type { Yard } from "../packages/app/src/index.js";', "@blockyard/app/index"],
    ['import {\n  a,\n} from "../packages/providers-pbs/src/units.js";', "@blockyard/providers-pbs/units"],
    ['export * from "../../core/src/errors.js";', "../../core/src/errors.js"],
    ['const helpers = await import("../test/helpers.js");', "../test/helpers.js"],
    ['import "yaml";', "yaml"],
  ])("the import %j", (source, specifier) => {
    expect(forbiddenImports("packages/providers-slurm/src/a.ts", source)).toEqual([specifier]);
  });

  test.each([
    ['export { readFile } from "node:fs";', "node:fs"],
    ['export const load = () => import("execa");', "execa"],
    ["export function home() { return process.env.HOME; }", "process"],
    ["export const now = Date.now;", "Date.now"],
    ["export const today = () => [new Date(0), new Date()];", "new Date"],
    ["export const id = () => crypto.randomUUID();", "crypto"],
  ])("%j in a file that a pure one imports", async (source, fault) => {
    const dir = tempDir({
      "pure.ts": 'export * from "./other.js"; export const text = "process.env";',
      "other.ts": source,
    });
    expect(await impuritiesFrom(dir, ["pure.ts"])).toEqual([`other.ts: ${fault}`]);
  });
});
