import { test } from "vitest";
import { checkRandomHistory } from "./random-pipelines.js";

const seeds = Array.from({ length: Number(process.env.STALE_SEEDS ?? 3) }, (_, index) => 100 + index);

test.each(seeds)("random edits, deletions, failures and kills end as a run from scratch does: seed %i", (seed) =>
  checkRandomHistory(seed, 6),
);
