import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BlockyardError } from "@blockyard/core";
import { expect, onTestFinished, test } from "vitest";
import { Log } from "../../src/coordinator/log.js";

test("each line is JSON with an error's message, code and cause, and none follows the close", () => {
  const dir = mkdtempSync(join(tmpdir(), "blockyard-log-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const log = new Log(join(dir, "run"));
  log.write("warn", "it broke", { err: new BlockyardError("INTERNAL", "outer", { cause: new Error("inner") }) });
  log.close();
  log.write("info", "late", {});
  expect(JSON.parse(readFileSync(join(dir, "run/coordinator.log"), "utf8"))).toMatchObject({
    level: 40,
    msg: "it broke",
    err: { code: "INTERNAL", message: "outer", cause: { message: "inner" } },
  });
});

test("a log that cannot be opened stops nothing", () => {
  const log = new Log(join(import.meta.filename, "run"));
  expect(() => log.write("info", "unheard", {})).not.toThrow();
  log.close();
});

test("an error that JSON cannot hold is still logged", () => {
  const dir = mkdtempSync(join(tmpdir(), "blockyard-log-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const log = new Log(dir);
  const err = new Error("looped");
  log.write("error", "it broke", { err: Object.assign(err, { request: { err } }) });
  log.close();
  const line = JSON.parse(readFileSync(join(dir, "coordinator.log"), "utf8"));
  expect(line).toMatchObject({ level: 50, msg: "it broke", facts: expect.stringContaining("looped") });
});
