import { WHOLE } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { crowdingOut } from "../src/lanes/gpu-room.js";

/** Such as "a:1 b:0.5". */
const gpus = (text: string) =>
  text.split(" ").map((each) => ({ id: each.slice(0, 1), shares: Number(each.slice(2)) * WHOLE }));

test.each([
  ["a:1", "a:1", ["a:1", "b:1"], ["a:1"]],
  ["a:0.5", "a:0.5", ["a:0.5"], []],
  ["a:0.5", "a:0.5 a:0.25", ["a:0.25", "a:0.5"], ["a:0.25", "a:0.5"]],
  ["a:0.5", "a:0.5 a:0.25", ["a:0.5", "a:0.25"], ["a:0.5"]],
  ["a:1 b:1", "a:1 b:1", ["a:1 b:1", "c:1"], ["a:1 b:1"]],
  ["a:1", "a:1 b:1", ["b:1"], []],
])("for %s, with %s in use, of %j these end: %j", (wanted, inUse, unused, ended) => {
  expect(crowdingOut(gpus(wanted), gpus(inUse), unused, gpus)).toEqual(ended);
});
