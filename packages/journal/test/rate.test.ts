import { expect, test } from "vitest";
import { Rate } from "../src/rate.js";

test("the rate starts again when a reload takes back tasks that had ended", () => {
  const rate = new Rate();
  const done = [10, 20, 4, 7];
  expect(done.map((count, second) => rate.measure(1000 * second, count, 1))).toEqual([undefined, 10, undefined, 3]);
});
