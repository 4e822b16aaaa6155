import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const packages = fileURLToPath(new URL("packages", import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^@blockyard\/([^/]+)$/, replacement: `${packages}/$1/src/entries/index.ts` },
      { find: /^@blockyard\/([^/]+)\/(.+)$/, replacement: `${packages}/$1/src/entries/$2.ts` },
    ],
  },
  test: {
    include: ["packages/*/test/**/*.test.ts", "tests/**/*.test.ts"],
    exclude: ["tests/system/**", "**/node_modules/**"],
    server: { deps: { external: [/\/dist\//] } },
    // Deadlines only catch hangs. Speed is the benchmarks' business.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000 } },
  },
});
