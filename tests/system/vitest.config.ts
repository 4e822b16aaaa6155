import { defineConfig } from "vitest/config";
import { common } from "../../vitest.config.js";
import { scheduler } from "./queues.js";

export default defineConfig({
  ...common,
  test: {
    ...common.test,
    // Slurm's are here, and each other scheduler's in a folder of its name.
    include: [scheduler === "slurm" ? "tests/system/*.test.ts" : `tests/system/${scheduler}/*.test.ts`],
    // There is one cluster, and some tests freeze it or count its jobs.
    fileParallelism: false,
    testTimeout: 240_000,
    expect: { poll: { timeout: 90_000, interval: 200 } },
    reporters: ["verbose"],
  },
});
