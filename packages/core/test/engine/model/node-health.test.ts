import { expect, test } from "vitest";
import { NodeHealth } from "../../../src/engine/model/node-health.js";

const MINUTE = 60_000;

/** Tasks run one after another, and end at once. */
function cluster() {
  const health = new NodeHealth();
  let nowMs = 0;
  const fail = (host: string, count = 1, alone = false) => {
    for (let i = 0; i < count; i++) health.taskFailed(host, { ms: 0, proven: true, alone }, ++nowMs);
  };
  const wait = (host: string) => {
    nowMs = health.pausedUntilMs(host);
  };
  return {
    health,
    fail,
    wait,
    succeed: (host: string) => health.succeeded(host, ++nowMs),
    restriction: (host: string) => health.restrictionOf(host, nowMs),
    pauseMs: (host: string) => health.pausedUntilMs(host) - nowMs,
    failTrials(host: string, count: number, alone = false) {
      for (let i = 0; i < count; i++) {
        wait(host);
        fail(host, 1, alone);
      }
    },
  };
}

test("a node whose trials fail while later tasks succeed elsewhere is set aside, and then tried again", () => {
  const c = cluster();
  c.fail("bad", 7);
  expect(c.restriction("bad")).toBeUndefined();
  c.fail("bad", 20);
  expect(c.restriction("bad")).toBe("paused");
  c.succeed("good");
  c.failTrials("bad", 2);
  expect(c.restriction("bad")).toBe("paused");
  c.failTrials("bad", 1);
  expect([c.restriction("bad"), c.pauseMs("bad")]).toEqual(["set-aside", 2 * MINUTE]);
  expect([29, 33].map((minute) => c.health.hostsToAvoid(minute * MINUTE))).toEqual([["bad"], []]);
  c.wait("bad");
  expect(c.restriction("bad")).toBe("on-trial");
  c.succeed("bad");
  expect(c.restriction("bad")).toBeUndefined();
});

test("a node is not blamed while no later task has succeeded elsewhere", () => {
  const c = cluster();
  c.succeed("busy");
  c.fail("new", 8);
  c.failTrials("new", 20);
  expect([c.restriction("new"), c.pauseMs("new")]).toEqual(["paused", 30 * MINUTE]);
});

test("once the tasks fail on a node that has worked too, the nodes that were doubted for them come back", () => {
  const c = cluster();
  c.succeed("old");
  c.fail("new", 8);
  c.fail("old", 8);
  c.fail("new", 500);
  expect([c.restriction("new"), c.restriction("old")]).toEqual([undefined, undefined]);
});

test("a run of bad rows casts no doubt on the only node", () => {
  const c = cluster();
  c.succeed("only");
  c.fail("only", 500, true);
  expect(c.restriction("only")).toBeUndefined();
});

test("a node that has worked is paused once it alone fails on and on", () => {
  const c = cluster();
  c.succeed("turned");
  c.fail("turned", 31);
  expect(c.restriction("turned")).toBeUndefined();
  c.fail("turned");
  expect(c.restriction("turned")).toBe("paused");
});

test("a trial that far outlasts the failures clears the node before it ends", () => {
  const c = cluster();
  c.fail("new", 8);
  c.wait("new");
  c.health.taskRunning("new", 1000);
  expect(c.restriction("new")).toBe("on-trial");
  c.health.taskRunning("new", MINUTE);
  expect(c.restriction("new")).toBeUndefined();
});

test("a node whose managers keep dying is set aside, unless it is the only one known to work", () => {
  const { health, succeed } = cluster();
  succeed("only");
  expect([1, 2, 3, 4].map(() => health.managerLost("only"))).not.toContain(true);
  expect([1, 2, 3].map(() => health.managerLost("flaky"))).toEqual([false, false, true]);
});
