import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { execa } from "execa";

const ENTRY = "app/src/index.d.ts";
/** So that the types check whatever `types` and `lib` the user's project has. */
const REFERENCES = '/// <reference types="node" />\n/// <reference lib="esnext.disposable" />\n';
const IMPORT = /(?<=(?:from |import\()")(?:@blockyard\/|\.)[^"]*/g;

/** The declaration files that the public API reaches, with imports between packages made relative. */
export async function declarations(outDir) {
  const emitted = mkdtempSync(join(tmpdir(), "blockyard-types-"));
  try {
    await execa("tsc", ["--project", "scripts/tsconfig.types.json", "--outDir", emitted], { preferLocal: true });
    const reached = new Set([ENTRY]);
    const files = [];
    for (const name of reached) {
      const text = readFileSync(join(emitted, name), "utf8").replace(IMPORT, (specifier) => {
        const target = specifier.startsWith(".")
          ? join(dirname(name), specifier)
          : specifier.replace(/^@blockyard\/([^/]+)\/(.+)$/, "$1/src/$2.js");
        reached.add(target.replace(/\.js$/, ".d.ts"));
        return relative(dirname(name), target).replace(/^(?!\.)/, "./");
      });
      files.push({ path: resolve(outDir, name), text: name === ENTRY ? REFERENCES + text : text });
    }
    return files;
  } finally {
    rmSync(emitted, { recursive: true, force: true });
  }
}
