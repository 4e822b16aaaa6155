import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { bundleModule } from "../../src/bundle/bundle.js";

/** Runs a bundle far from its sources, and gives what `expression` prints. */
async function evaluate(text: string, expression: string): Promise<string> {
  const cwd = tempDir({ "bundle.mjs": text });
  const program = `const bundle = await import("./bundle.mjs"); console.log(${expression});`;
  return (await execa(process.execPath, ["--enable-source-maps", "--input-type=module", "-e", program], { cwd }))
    .stdout;
}

test("TypeScript, its imports and its packages become one module", async () => {
  const dir = tempDir({
    "sim.ts": `import { twice } from "./lib/twice.js"; import one from "one";
      export type Unit = string;
      export const energy = (x: number): number => twice(x) + one;`,
    "lib/twice.ts": "export const twice = (x: number): number => 2 * x;",
    "node_modules/one/package.json": "{}",
    "node_modules/one/index.js": "module.exports = 1;",
  });
  const bundle = await bundleModule(join(dir, "sim.ts"));
  expect(bundle).toMatchObject({ exports: ["energy"], resolveFrom: dir });
  expect(await evaluate(bundle.text, "bundle.energy(20)")).toBe("41");
});

test("a folder may have a star in its name", async () => {
  const dir = tempDir({ "a*b/f.mjs": "export const one = 1;", "axb/f.mjs": "export const one = 2;" });
  expect(await evaluate((await bundleModule(join(dir, "a*b/f.mjs"))).text, "bundle.one")).toBe("1");
});

test("a stack trace names the user's own file and line", async () => {
  const dir = tempDir({
    "my sim.ts": `type A = 1;\n\nexport const here = () => new Error().stack;\nexport { there } from "./lib/there.js";`,
    "lib/there.ts": "type B = 2;\nexport const there = () => new Error(import.meta.url).stack;",
  });
  const { text } = await bundleModule(join(dir, "my sim.ts"));
  expect(await evaluate(text, "bundle.here()")).toContain(`${dir}/my sim.ts:3:`);
  expect(await evaluate(text, "bundle.there()")).toContain(`(${dir}/lib/there.ts:2:`);
});

test("each file keeps its own location", async () => {
  const dir = tempDir({
    "sim.mjs": `export { read } from "./data/read.mjs"; export { folder } from "./old/where.cjs";`,
    "data/read.mjs": `import { readFileSync } from "node:fs";
      export const read = () => readFileSync(new URL("table.txt", import.meta.url), "utf8");`,
    "data/table.txt": "42",
    "old/where.cjs": "exports.folder = __dirname;",
  });
  const { text } = await bundleModule(join(dir, "sim.mjs"));
  expect(await evaluate(text, "bundle.read(), bundle.folder")).toBe(`42 ${dir}/old`);
});

test("native add-ons stay outside the bundle", async () => {
  const dir = tempDir({
    "sim.cjs": `exports.a = require("fast-math"); exports.b = require("./build/own.node");`,
    "node_modules/fast-math/package.json": JSON.stringify({ dependencies: { "node-gyp-build": "*" } }),
    "node_modules/fast-math/index.js": "module.exports = 'inside the package';",
  });
  const bundle = await bundleModule(join(dir, "sim.cjs"));
  expect(bundle.text).toContain('require("fast-math")');
  expect(bundle.text).toContain('require("./build/own.node")');
  expect(bundle.text).not.toContain("inside the package");
  expect(bundle.exports).toBeUndefined();
});

test.each([
  ["a missing import", `\nimport "nowhere";`, /sim\.ts:2: Could not resolve "nowhere"\. Check the path/],
  ["a syntax error", "\n\nexport const = 1;", /sim\.ts:3: /],
  ["a syntax error beside import.meta", "import.meta.url;\nexport const = 1;", /sim\.ts:2: /],
])("%s is reported with its file and line", async (_, source, message) => {
  const bundling = bundleModule(join(tempDir({ "sim.ts": source }), "sim.ts"));
  await expect(bundling).rejects.toMatchObject({ code: "LOAD_FAILED", message: expect.stringMatching(message) });
});
