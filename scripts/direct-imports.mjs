// esbuild puts in a command's chunks all that an entry point lists, whether or not the command uses it. This plugin has
// each name imported from the file that holds it, so that a command loads only what it needs.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";

// A scheduler has one export, and the manager's build takes that from another file.
const IMPORT = /^import \{([^}]+)\} from "@blockyard\/(?!providers-)([\w-]+)(?:\/([\w-]+))?";/gm;
const EXPORT = /^export \{([^}]+)\} from "(\.[^"]+)\.js";/gm;

/** The values among what is between braces, each as its name at the source and its name here. */
function valuesIn(list) {
  const entries = list.split(",").map((entry) => entry.trim());
  return entries
    .filter((entry) => entry !== "" && !entry.startsWith("type "))
    .map((entry) => entry.split(" as "))
    .map(([there, here = there]) => [there, here]);
}

function sourcesOf(name, entry) {
  const folder = resolve("packages", name, "src/entries");
  const exports = [...readFileSync(resolve(folder, `${entry}.ts`), "utf8").matchAll(EXPORT)];
  return new Map(
    exports.flatMap(([, list, path]) =>
      valuesIn(list).map(([there, here]) => [here, { there, path: resolve(folder, `${path}.ts`) }]),
    ),
  );
}

function direct(statement, list, name, entry = "index") {
  const sources = sourcesOf(name, entry);
  const values = valuesIn(list);
  if (!values.every(([listed]) => sources.has(listed))) return statement;
  return values
    .map(([listed, here]) => [sources.get(listed), here])
    .map(([{ there, path }, here]) => `import { ${there} as ${here} } from ${JSON.stringify(path)};`)
    .join("");
}

export const directImports = {
  name: "direct-imports",
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace(IMPORT, direct),
      loader: "ts",
    }));
  },
};
