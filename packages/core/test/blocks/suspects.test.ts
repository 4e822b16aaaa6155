import { expect, test } from "vitest";
import { Suspects } from "../../src/blocks/suspects.js";

function failures(suspects: Suspects, host: string, count: number, proven = true) {
  return Array.from({ length: count }, () => suspects.taskFailed(host, proven, 0));
}

test("a node where tasks only fail, while they succeed elsewhere, is set aside for a while", () => {
  const suspects = new Suspects();
  suspects.succeeded("good");
  expect(failures(suspects, "bad", 8).indexOf(true)).toBe(7);
  expect(suspects.hostsSetAside(1000)).toEqual(["bad"]);
  expect(suspects.hostsSetAside(31 * 60_000)).toEqual([]);
});

test("tasks that succeed nowhere, and a run of bad rows, condemn no node", () => {
  const suspects = new Suspects();
  expect(failures(suspects, "a", 500, false)).not.toContain(true);
  suspects.succeeded("a");
  expect(failures(suspects, "a", 500)).not.toContain(true);
});

test("a node that has worked is set aside once it fails on and on while others carry on", () => {
  const suspects = new Suspects();
  suspects.succeeded("turned");
  for (let i = 0; i < 40; i++) {
    suspects.taskFailed("turned", true, 0);
    suspects.succeeded("good");
  }
  expect(suspects.hostsSetAside(0)).toEqual(["turned"]);
});

test("a node whose managers keep dying is set aside, unless it is the only one known to work", () => {
  const suspects = new Suspects();
  suspects.succeeded("only");
  expect([1, 2, 3, 4].map(() => suspects.managerLost("only", 0))).not.toContain(true);
  expect([1, 2, 3].map(() => suspects.managerLost("flaky", 0))).toEqual([false, false, true]);
});
