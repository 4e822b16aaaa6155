import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

export default defineConfig({
  ...base,
  root: fileURLToPath(new URL("../..", import.meta.url)),
  test: {
    ...base.test,
    include: ["tests/system/**/*.test.ts"],
    exclude: ["**/node_modules/**"],
    // There is one cluster, and some tests freeze it or count its jobs.
    fileParallelism: false,
    testTimeout: 240_000,
    expect: { poll: { timeout: 90_000, interval: 200 } },
    reporters: ["verbose"],
  },
});
