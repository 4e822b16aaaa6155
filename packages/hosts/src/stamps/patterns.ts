import { ASIDE_SUFFIXES, PARTIAL_SUFFIX } from "../files.js";

/** What Blockyard itself writes is never part of an input. */
const OWN = [".blockyard", ...[PARTIAL_SUFFIX, ...Object.values(ASIDE_SUFFIXES)].map((suffix) => `.*${suffix}`)];

/** Python writes this beside the modules that it imports, which would make each task seem to change its input. */
const CACHE = "__pycache__";

// Loaded when it is first needed, since every worker starts from the bundle that holds this.
const globber = () => import("tinyglobby");

/** The files that a glob matches, sorted. */
export async function matchPattern(cwd: string, pattern: string): Promise<string[]> {
  const { glob } = await globber();
  return (await glob(pattern, { cwd, absolute: pattern.startsWith("/"), expandDirectories: false })).sort();
}

/** The files and folders that an input's pattern matches. Round brackets and bars stand for themselves. */
export async function matchInput(cwd: string, typed: string): Promise<string[]> {
  const { glob } = await globber();
  const pattern = typed.replace(/(?<!\\)[()|]|^!/g, "\\$&");
  // `**` reaches the files of each folder by itself.
  const onlyFiles = pattern.endsWith("**");
  const matches = await glob(pattern, { cwd, absolute: pattern.startsWith("/"), expandDirectories: false, onlyFiles });
  return typed.includes(CACHE) ? matches : matches.filter((path) => !path.split("/").includes(CACHE));
}

/** Every file below a folder, hidden ones too, by its path from there. Links are followed. */
export async function filesIn(folder: string): Promise<string[]> {
  const { glob } = await globber();
  const ignore = [...OWN, CACHE].flatMap((name) => [`**/${name}`, `**/${name}/**`]);
  return glob("**", { cwd: folder, dot: true, ignore });
}
