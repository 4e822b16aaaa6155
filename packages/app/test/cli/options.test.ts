import { Command } from "commander";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseCount } from "../../src/cli/count.js";
import { campaignCommand, endedTasksCommand } from "../../src/cli/options.js";

test("a count is read as typed, or refused", () => {
  fc.assert(
    fc.property(fc.integer({ min: 1 }), (number) => parseCount(String(number)) === number),
    { seed: 1 },
  );
  for (const text of ["", "0", "-1", "1.5", "1e3", "0x10", "9007199254740993"]) {
    expect(() => parseCount(text)).toThrow(/whole number/);
  }
});

test.each([campaignCommand, endedTasksCommand])("--where keeps each value as typed, in %o", (addCommand) => {
  const property = fc.property(fc.array(fc.string(), { minLength: 1 }), (values) => {
    const flags = values.flatMap((value) => ["--where", `Mem (GB)=${value}`]);
    const command = addCommand(new Command().exitOverride(), "any", "").parse(["run.yaml", ...flags], { from: "user" });
    expect(command.opts().where).toEqual(new Map([["mem_gb", new Set(values)]]));
  });
  fc.assert(property, { seed: 1 });
});
