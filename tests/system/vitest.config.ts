import { defineConfig } from "vitest/config";
import { common } from "../../vitest.config.js";

export default defineConfig({
  ...common,
  test: {
    ...common.test,
    include: ["tests/system/**/*.test.ts"],
    // There is one cluster, and some tests freeze it or count its jobs.
    fileParallelism: false,
    testTimeout: 240_000,
    expect: { poll: { timeout: 90_000, interval: 200 } },
    reporters: ["verbose"],
  },
});
