import { expect, test } from "vitest";
import { CpuCount } from "../src/usage/cpu-count.js";

/** By pid: the parent, and the ticks with those of the children that have been waited for. */
type Table = Record<number, [parent: number, ticks: number]>;

test.for<[string, Table[], number]>([
  ["a child passes its time to its parent", [{ 10: [1, 1], 11: [10, 50] }, { 10: [1, 61] }], 61],
  ["so does a chain that ends at once", [{ 10: [1, 1], 11: [10, 5], 12: [11, 50] }, { 10: [1, 61] }], 61],
  ["a child ends after its parent was read", [{ 10: [1, 1], 11: [10, 50] }, { 10: [1, 1] }, { 10: [1, 61] }], 61],
  ["an orphan keeps what it was last seen with", [{ 10: [1, 1], 11: [1, 50] }, { 10: [1, 21] }], 71],
  ["all are killed", [{ 10: [1, 1], 11: [10, 5], 12: [11, 50] }, {}], 56],
])("CPU time is counted once when %s", ([, tables, ticks]) => {
  let table: Table = {};
  const count = new CpuCount((pid) => table[pid] && { parent: table[pid][0], ticks: table[pid][1], started: 0 });
  for (table of tables) {
    count.add(Object.keys(table).map(Number));
    count.update();
  }
  expect(count.ticks).toBe(ticks);
});
