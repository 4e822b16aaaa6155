import { defineConfig } from "vitest/config";
import { common } from "../../vitest.config.js";

// Apart from `npm test`, which has to work without the git history. The first run installs and builds each release.
export default defineConfig({
  ...common,
  test: { ...common.test, include: ["tests/upgrade/**/*.test.ts"], hookTimeout: 600_000 },
});
