import { mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { globSync } from "tinyglobby";
import { defineConfig, mergeConfig, type ViteUserConfig } from "vitest/config";

const root = fileURLToPath(new URL(".", import.meta.url));

// Node 20 reads these certificates at every start, which triples its cost. Only tests/install.test.ts needs them.
process.env.REGISTRY_CA_CERTS ??= process.env.NODE_EXTRA_CA_CERTS ?? "";
delete process.env.NODE_EXTRA_CA_CERTS;

// No test may download Node.js from its makers, whatever a host turns out to lack.
process.env.NODEJS_ORG_MIRROR = "file:///no-mirror-in-tests";

/** What the system and upgrade tests have too. */
export const common: ViteUserConfig = {
  root,
  resolve: {
    alias: [
      { find: /^@blockyard\/([^/]+)$/, replacement: join(root, "packages/$1/src/entries/index.ts") },
      { find: /^@blockyard\/([^/]+)\/(.+)$/, replacement: join(root, "packages/$1/src/entries/$2.ts") },
    ],
  },
  test: {
    server: { deps: { external: [/\/dist\//] } },
    // Deadlines only catch hangs. Speed is the benchmarks' business.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000 } },
  },
};

/** A file's project. They start in the order of their names, so the slow files do not come last. */
function projectOf(file: string): string {
  if (/chaos\.test\.ts$/.test(file)) return "chaos";
  // Files share processes, to import the source once. One that may mock a module or the clock gets its own.
  if (/\bvi\s*\./.test(readFileSync(join(root, file), "utf8"))) return "mocking";
  return file.startsWith("tests/") ? "end-to-end" : "unit";
}

const files = globSync(["packages/*/test/**/*.test.ts", "tests/**/*.test.ts"], {
  cwd: root,
  ignore: ["tests/system", "tests/upgrade"],
});

// Every block reads the login profile, and a developer's is slow and could change a result. Only installs need it.
const env = { HOME: join(root, "node_modules/.test-home"), USER_HOME: homedir() };
mkdirSync(env.HOME, { recursive: true });

export default defineConfig({
  test: {
    // The tests wait more than they compute. Six keep two cores busy, and are not too many for a login node.
    maxWorkers: 6,
    projects: ["chaos", "end-to-end", "mocking", "unit"].map((name) =>
      mergeConfig(common, {
        test: { name, env, include: files.filter((file) => projectOf(file) === name), isolate: name === "mocking" },
      }),
    ),
  },
});
