import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, dirname, join } from "node:path";
import { build, transformSync } from "esbuild";
import { globSync } from "tinyglobby";
import { describe, expect, test } from "vitest";
import { root, tempDir } from "./helpers.js";

/** Each package may import those before it. A scheduler's imports only core, and only app imports it. */
const ORDER = ["core", "hosts", "journal", "runtime", "worker-pool", "campaign", "app"];
const PACKAGES = readdirSync(join(root, "packages"));
const isScheduler = (name: string): boolean => name.startsWith("providers-");

function mayImport(name: string, other: string): boolean {
  if (isScheduler(name) || isScheduler(other)) return isScheduler(name) ? other === "core" : name === "app";
  return ORDER.slice(0, ORDER.indexOf(name)).includes(other);
}

/** Whatever these use must be pure too. */
const PURE = [
  "core/src/**/*.ts",
  "app/src/simulate/**/*.ts",
  "app/src/scheduling/node-list.ts",
  // Schedulers act only through the host that they are given. `grant` reads the clock.
  "providers-*/src/!(grant|scheduler).ts",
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
const manifestOf = (folder: string) => JSON.parse(read(`${folder}/package.json`));
const dependenciesOf = (folder: string): Record<string, string> => manifestOf(folder).dependencies;
const importsOf = (source: string): string[] => [...source.matchAll(IMPORT)].map(([, specifier = ""]) => specifier);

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
    if (library.startsWith("@blockyard/")) {
      const other = specifier.split("/")[1] ?? "";
      const entryPoints = mayImport(name, other) ? Object.keys(manifestOf(`packages/${other}`).exports) : [];
      return entryPoints.includes(`.${specifier.slice(library.length)}`);
    }
    if (isBuiltin(specifier)) return true;
    const declared = dependenciesOf(`packages/${name}`)[library];
    return declared !== undefined && declared === dependenciesOf(".")[library];
  };
  return importsOf(source).filter((specifier) => !isAllowed(specifier));
}

/** Each way from a folder back to itself, by the imports of these files. Types count too. */
function cyclesIn(files: Record<string, string>): string[] {
  const uses = new Map<string, Set<string>>();
  for (const [file, source] of Object.entries(files)) {
    const folder = dirname(file);
    const targets = importsOf(source).flatMap((path) => (path.startsWith(".") ? dirname(join(folder, path)) : []));
    uses.set(folder, new Set([...(uses.get(folder) ?? []), ...targets.filter((target) => target !== folder)]));
  }
  const cycles: string[] = [];
  const done = new Set<string>();
  const visit = (folder: string, trail: string[]): void => {
    if (trail.includes(folder)) cycles.push([...trail.slice(trail.indexOf(folder)), folder].join(" > "));
    else if (!done.has(folder)) {
      for (const target of uses.get(folder) ?? []) visit(target, [...trail, folder]);
      done.add(folder);
    }
  };
  for (const folder of uses.keys()) visit(folder, []);
  return cycles;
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
    // Our own packages are followed, and other libraries only named.
    plugins: [
      {
        name: "libraries",
        setup: ({ onResolve }) =>
          onResolve({ filter: /^[^.]/ }, ({ path, kind }) =>
            kind === "entry-point" || path.startsWith("@blockyard/") ? undefined : { external: true },
          ),
      },
    ],
    platform: "node",
    format: "esm",
    outdir: "unwritten",
    write: false,
    metafile: true,
  });
  // An entry point leads to all of a package, of which only what is used counts.
  const used = new Set(Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs)));
  return Object.entries(metafile.inputs).flatMap(([file, { imports }]) => {
    if (!used.has(file)) return [];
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

const allSources = () => Object.fromEntries(sources("*/src/**/*.ts").map((file) => [file, read(file)]));

test("every package has a place in the order", () => {
  expect(PACKAGES.filter((name) => !isScheduler(name)).sort()).toEqual(ORDER.toSorted());
});

test.each(PACKAGES)("%s offers only its named entry points", (name) => {
  const entries = globSync("./src/entries/*.ts", { cwd: join(root, "packages", name) });
  const named = entries.map((file) => [`./${basename(file, ".ts")}`.replace("./index", "."), `./${file}`]);
  expect(manifestOf(`packages/${name}`).exports ?? {}).toEqual(Object.fromEntries(named));
  for (const file of entries) expect(read(`packages/${name}/${file}`)).not.toContain("export *");
});

test("no folders import each other", () => {
  expect(cyclesIn(allSources())).toEqual([]);
});

test("no type name has three meanings", () => {
  const names =
    Object.values(allSources())
      .join("\n")
      .match(/(?<=^(?:export )?(?:interface|type|class) )\w+/gm) ?? [];
  expect(names.length).toBeGreaterThan(100);
  expect([...new Set(names.toSorted().filter((name, at, all) => name === all[at + 2]))]).toEqual([]);
});

test.each(PACKAGES)(
  "%s imports only the entry points of packages before it, and the libraries that it declares",
  (name) => {
    const faults = sources(`${name}/src/**/*.ts`).flatMap((file) =>
      forbiddenImports(file, read(file)).map((specifier) => `${file}: ${specifier}`),
    );
    expect(faults).toEqual([]);
  },
);

test("decisions reach no file, socket, process, clock or timer", async () => {
  expect(await impuritiesFrom(root, PURE.flatMap(sources))).toEqual([]);
});

describe("the checks catch", () => {
  test.each([
    ['import type { Yard } from "@blockyard/app/index";', "@blockyard/app/index"],
    ['import {\n  a,\n} from "@blockyard/providers-pbs";', "@blockyard/providers-pbs"],
    ['export * from "../../core/src/errors.js";', "../../core/src/errors.js"],
    ['const helpers = await import("../test/helpers.js");', "../test/helpers.js"],
    ['import "yaml";', "yaml"],
    ['import { Engine } from "@blockyard/core/engine/engine";', "@blockyard/core/engine/engine"],
    [
      'import type { Block } from "@blockyard/core/src/engine/model/block.js";',
      "@blockyard/core/src/engine/model/block.js",
    ],
    ['import { LocalHost } from "@blockyard/hosts/local";', "@blockyard/hosts/local"],
  ])("the import %j", (source, specifier) => {
    expect(forbiddenImports("packages/providers-slurm/src/a.ts", source)).toEqual([specifier]);
  });

  test("a cycle between folders, even one of three that closes through a type", () => {
    const files = { "a/x.ts": 'import "../b/x.js";', "b/x.ts": 'import "./c/x.js";', "b/c/x.ts": 'import "./y.js";' };
    expect(cyclesIn(files)).toEqual([]);
    expect(cyclesIn({ ...files, "b/c/y.ts": 'import type { X } from "../../a/y.js";' })).toEqual(["a > b > b/c > a"]);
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
