import type { Snapshot, Term } from "@blockyard/journal";
import { expect, test } from "vitest";
import { stateOf } from "../../src/runs/inspect.js";

const holder = { host: "login2", pid: 7, realm: "login2" };
const held: Term = { number: 1, held: true, holder, ageMs: 500 };
const free: Term = { number: 1, held: false, ageMs: 0 };
const going = { coordinator: { host: "login2", pid: 7 } } as Snapshot;
const ended = { ...going, end: { outcome: "succeeded", atMs: 1 } } as Snapshot;

test.each([
  ["running", "beating on another machine", held, going],
  ["crashed", "long silent on another machine", { ...held, ageMs: 60_000 }, going],
  ["crashed", "unlocked with no end recorded", free, going],
  ["finished", "unlocked after its end", free, ended],
  ["starting", "held by a process that has not begun", { ...held, holder: { ...holder, pid: 8 } }, ended],
])("a run is %s when it is %s", (state, _, term, snapshot) => {
  expect(stateOf(term, snapshot)).toBe(state);
});
