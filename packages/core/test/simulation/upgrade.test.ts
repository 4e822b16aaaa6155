import { expect, test } from "vitest";
import { type Hello, PROTOCOL_VERSION } from "../../src/protocol/messages.js";
import { workOfLength } from "../../src/simulation/manager.js";
import { HOUR, MINUTE, run, SECOND } from "./harness.js";

/** A run whose first job is still queued, hours after its coordinator died. `protocol` is what its record says. */
function resumeQueued(protocol: number) {
  let job = 0;
  const r = run({ cluster: { queueWaitMs: () => (job++ === 0 ? 20 * HOUR : SECOND) } });
  r.submit(MINUTE);
  r.advance(MINUTE);
  r.sim.kill();
  r.advance(10 * HOUR);
  for (const block of r.sim.recordedBlocks.values()) Object.assign(block, { protocol });
  const engine = r.sim.start();
  const identity = { key: "0", fingerprint: "" };
  engine.submit(engine.prepare({ name: "task", needs: {} }), workOfLength(MINUTE), () => {}, identity);
  return r;
}

test("a queued job of another protocol is replaced without waiting for it, and costs no hours", () => {
  const r = resumeQueued(PROTOCOL_VERSION - 1);
  r.finish(2 * MINUTE);
  expect([...r.sim.recordedBlocks.values()]).toMatchObject([
    { state: "ended", end: "released" },
    { protocol: PROTOCOL_VERSION },
  ]);
  expect(r.notices).toEqual([expect.stringContaining("being replaced")]);
  expect(r.status().nodeHours).toBeLessThan(0.1);
});

test("an inherited job is kept until a hello of another version comes from it, whatever else that holds", () => {
  const r = resumeQueued(PROTOCOL_VERSION);
  r.advance(MINUTE);
  expect(r.blocks()).toMatchObject([{ state: "queued" }]);
  const message = { type: "hello", version: PROTOCOL_VERSION + 1, block: "1", manager: "m" } as Hello;
  r.engine().handle({ type: "message", manager: "m", message }, r.sim.clock.nowMs);
  r.sim.wake();
  r.finish(2 * MINUTE);
  expect(r.blocks()[0]).toMatchObject({ state: "ended", end: "released" });
  expect(r.notices).toEqual([expect.stringContaining("being replaced")]);
});
