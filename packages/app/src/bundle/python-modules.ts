// Finds a Python file's own imports by their text, so that the coordinator's machine needs no Python.
import { readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { BlockyardError, messageOf } from "@blockyard/core";
import type { PythonModule } from "@blockyard/core/protocol";
import { contentHash } from "@blockyard/hosts/system";
import type { Bundle } from "./bundle.js";

const MOST_SOURCE_BYTES = 64 * 2 ** 20;
const NAME = String.raw`[\p{ID_Continue}.]`;
/** Text that only looks like an import, as in a docstring, at worst ships a file that is not needed. */
const IMPORT = new RegExp(
  String.raw`(?:^|[;:])[ \t]*(?:from\b[ \t]*(${NAME}+)[ \t]*)?\bimport\b[ \t]*(\([^()]*\)|[^\n;#]*)`,
  "gmu",
);
const IMPORT_BY_NAME = new RegExp(String.raw`(?:import_module|__import__)\(\s*["'](${NAME}+)["']`, "gu");

export function isPython(path: string): boolean {
  return path.endsWith(".py");
}

/** The file itself comes first. */
export function modulesOf(bundle: Bundle): [PythonModule, ...PythonModule[]] {
  return JSON.parse(bundle.text);
}

/** A file with those that it imports from its own folder and its own package. Throws `LOAD_FAILED`. */
export function bundlePython(path: string): Bundle {
  const entry = resolve(path);
  if (!isFile(entry)) throw new BlockyardError("LOAD_FAILED", `There is no module at ${entry}. Check the path`);
  const stem = basename(entry, ".py").replaceAll(".", "_");
  const parts = stem === "__init__" ? [] : [stem];
  let root = dirname(entry);
  for (; isFile(join(root, "__init__.py")) && /^[^.]+$/.test(basename(root)); root = dirname(root)) {
    parts.unshift(basename(root));
  }
  const found = new Map<string, PythonModule>();
  let bytes = 0;
  const add = (name: string, file: string): void => {
    bytes += statSync(file).size;
    if (bytes > MOST_SOURCE_BYTES) {
      const problem = `${entry} and the modules that it imports take over ${MOST_SOURCE_BYTES / 2 ** 20} MiB`;
      throw new BlockyardError(
        "LOAD_FAILED",
        `${problem}. Keep data in other files, or install the modules as a package`,
      );
    }
    found.set(name, { name, file, source: readSource(file) });
  };
  add(parts.join("."), entry);
  // A Map's iterator also visits what is added on the way.
  for (const module of found.values()) {
    const roots = (name: string): string[] => (name.split(".")[0] === parts[0] ? [root] : [dirname(entry), root]);
    for (const name of [module.name, ...importsOf(module)].flatMap(withParents)) {
      const file = found.has(name) ? undefined : fileOf(name, roots(name));
      if (file) add(name, file);
    }
  }
  const modules = [...found.values()];
  const digest = contentHash(modules.map(({ source }) => contentHash(source)).join());
  return { text: JSON.stringify(modules), resolveFrom: dirname(entry), digest };
}

/** Every dotted name that could be a module: in `from a import b`, only the files can tell whether b is one. */
function importsOf({ name, file, source }: PythonModule): string[] {
  const text = source
    .replace(/\r\n?/g, "\n")
    .replaceAll("\\\n", " ")
    .replace(/#[^\n"']*$/gm, "");
  const own = name.split(".").slice(0, basename(file) === "__init__.py" ? undefined : -1);
  const absolute = (dotted: string): string => {
    const dots = dotted.length - dotted.replace(/^\.+/, "").length;
    return dots === 0 ? dotted : [...own.slice(0, own.length - dots + 1), dotted.slice(dots)].filter(Boolean).join(".");
  };
  const names = [...text.matchAll(IMPORT_BY_NAME)].map(([, dotted = ""]) => absolute(dotted));
  for (const [, from, list = ""] of text.matchAll(IMPORT)) {
    const items = list.replace(/#.*|[()]/g, "").split(",");
    const listed = items.map((item) => item.trim().split(/\s/)[0] ?? "");
    names.push(...(from === undefined ? listed : listed.map((item) => `${absolute(from)}.${item}`)));
  }
  return names;
}

function withParents(name: string): string[] {
  const parts = name.split(".");
  const end = parts.findIndex((part) => !/^[\p{ID_Continue} -]+$/u.test(part));
  return parts.slice(0, end < 0 ? undefined : end).map((_, index) => parts.slice(0, index + 1).join("."));
}

function fileOf(name: string, roots: readonly string[]): string | undefined {
  const paths = roots.map((root) => join(root, ...name.split(".")));
  return paths.flatMap((path) => [join(path, "__init__.py"), `${path}.py`]).find(isFile);
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** As Python reads it: UTF-8, unless one of its first two lines names another encoding. */
function readSource(file: string): string {
  try {
    const bytes = readFileSync(file);
    const named = /^(?:[ \t]*(?:#.*)?\r?\n)?[ \t]*#.*?coding[:=][ \t]*([-\w.]+)/.exec(
      bytes.toString("latin1", 0, 1000),
    );
    const encoding = (named?.[1] ?? "utf-8").replaceAll("_", "-").replace(/^utf-?8.*/i, "utf-8");
    if (/^(?:latin-?1|iso-?8859-1)$/i.test(encoding)) return bytes.toString("latin1");
    if (bytes.includes(0)) throw new Error("it holds NUL characters, as UTF-16 does");
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    const remedy = (cause as NodeJS.ErrnoException).syscall ? "Check its permissions" : "Save it as UTF-8";
    throw new BlockyardError("LOAD_FAILED", `Could not read ${file}: ${messageOf(cause)}. ${remedy}`, { cause });
  }
}
