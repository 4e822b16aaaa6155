import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { execa } from "execa";

const ENTRY = "app/src/index.d.ts";
/** So that the types check whatever `types` and `lib` the user's project has. */
const REFERENCES = '/// <reference types="node" />\n/// <reference lib="esnext.disposable" />\n';
const RELATIVE = /(?<=(?:from |import\()")\.[^"]*/g;
const NAMED = /^((?:import|export)(?: type)?) \{([^}]*)\} from "(@blockyard\/[^"]+)";$/gm;
const INLINE = /import\("(@blockyard\/[^"]+)"\)\.(\w+)/g;

/** Imports each name from the file that declares it. A whole entry point would bring in types that users lack. */
function pastEntryPoints(emitted, file) {
  const read = (path) => readFileSync(join(emitted, path), "utf8");
  const sourceOf = (specifier, name) => {
    const [, folder, entry = "index"] = specifier.split("/");
    const entries = join(folder, "src/entries");
    const statements = read(join(entries, `${entry}.d.ts`)).matchAll(/\{([^}]*)\} from "([^"]+)"/g);
    const [, , source] = [...statements].find(([, names]) => names.split(/\W+/).includes(name));
    return `./${relative(dirname(file), join(entries, source))}`;
  };
  return read(file)
    .replace(INLINE, (_, specifier, name) => `import("${sourceOf(specifier, name)}").${name}`)
    .replace(NAMED, (_, keywords, names, specifier) =>
      [...names.matchAll(/(?:type )?(\w+)(?: as \w+)?/g)]
        .map(([item, name]) => `${keywords} { ${item} } from "${sourceOf(specifier, name)}";`)
        .join("\n"),
    );
}

/** The declaration files that the public API reaches, with imports between packages made relative. */
export async function declarations(outDir) {
  const emitted = mkdtempSync(join(tmpdir(), "blockyard-types-"));
  try {
    await execa("tsc", ["--project", "scripts/tsconfig.types.json", "--outDir", emitted], { preferLocal: true });
    const reached = new Set([ENTRY]);
    const files = [];
    for (const name of reached) {
      const text = pastEntryPoints(emitted, name);
      for (const specifier of text.match(RELATIVE) ?? [])
        reached.add(join(dirname(name), specifier).replace(/\.js$/, ".d.ts"));
      files.push({ path: resolve(outDir, name), text: name === ENTRY ? REFERENCES + text : text });
    }
    return files;
  } finally {
    rmSync(emitted, { recursive: true, force: true });
  }
}
