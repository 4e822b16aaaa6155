import { expect, test } from "vitest";
import { findTasks, PAGE_ROWS, parseQuery, type TaskLine } from "../../src/report/common/find-tasks.js";

const tasks = Array.from({ length: 5000 }, (_, id): TaskLine => {
  const state = id % 1000 === 7 ? "failed" : "succeeded";
  const ms = id % 10 === 0 ? undefined : (id * 7919) % 5003;
  const parameters = id === 42 ? "note=Ünï (a+b)" : undefined;
  return { id, key: `fit[n=${id}]`, stage: "fit", parameters, state, node: `n${id % 12}`, attempts: 1, atMs: id, ms };
});
const ids = (query: string): number[] => findTasks(tasks, parseQuery(query)).rows.map(({ id }) => id);

test("pages are those of a whole sort, with what was not measured last either way", () => {
  const timed = tasks.filter(({ ms }) => ms !== undefined).sort((a, b) => Number(a.ms) - Number(b.ms));
  const page = (some: TaskLine[]): number[] => some.slice(3 * PAGE_ROWS, 4 * PAGE_ROWS).map(({ id }) => id);
  expect(ids("sort=time&ascending=true&page=3")).toEqual(page(timed));
  expect(ids("sort=time&page=3")).toEqual(page(timed.toReversed()));
  expect(ids("sort=time&page=1e99").every((id) => id % 10 === 0)).toBe(true);
  expect(ids("sort=task&ascending=true").slice(8, 12)).toEqual([8, 9, 10, 11]);
});

test("failures come first, and a search is for every word, as plain text", () => {
  expect(ids("sort=constructor&page=x").slice(0, 6)).toEqual([4007, 3007, 2007, 1007, 7, 4999]);
  expect(ids("state=failed&search=N11")).toEqual([4007, 1007]);
  expect([ids("search=[n=7]"), ids("search=ünï+(a%2Bb)"), ids("search=.*")]).toEqual([[7], [42], []]);
});
