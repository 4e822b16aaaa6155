import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { coordinatorLog } from "../../src/view/logs.js";
import { localTime } from "../../src/view/text.js";

test("a line of the coordinator's log is shown in words, and one that is cut short as it is", () => {
  const path = join(tempDir(), "coordinator.log");
  const words = fc.string({ minLength: 1 });
  const entries = fc.record({ time: fc.nat(), level: fc.constantFrom(30, 40, 50), msg: words, node: words });
  const property = fc.property(entries, fc.nat(), (entry, cut) => {
    const line = JSON.stringify({ ...entry, pid: 7, hostname: "login", nested: { a: 1 } });
    const cutShort = line.slice(0, 1 + (cut % (line.length - 1)));
    writeFileSync(path, `${cutShort}\n${line}\n`);
    const shown = `${localTime(entry.time)}  ${entry.level === 30 ? "" : "!  "}${entry.msg}  node=${entry.node}`;
    expect(coordinatorLog(path)).toEqual([`${cutShort}\n`, `${shown}\n`]);
  });
  fc.assert(property, { seed: 1 });
});
