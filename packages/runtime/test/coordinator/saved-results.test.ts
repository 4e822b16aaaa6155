import { serialize } from "node:v8";
import { BlockyardError } from "@blockyard/core";
import { decodePayload, PROTOCOL_VERSION } from "@blockyard/core/protocol";
import { expect, test } from "vitest";
import { readSaved } from "../../src/coordinator/saved-results.js";

const fileOf = (version: number): Buffer => serialize({ version, node: "n1", results: [{ attempt: 1, ms: 1 }] });

function hostWith(files: Record<string, Uint8Array | Error>): Parameters<typeof readSaved>[0] {
  return {
    list: async () => Object.keys(files),
    readFile: async (path) => {
      const file = files[path.replace("saved/", "")];
      if (file instanceof Error) throw file;
      return file;
    },
  };
}

test("the files of every release are read, and each that cannot be is named", async () => {
  const unusable = {
    cut: fileOf(2).subarray(0, 20),
    foreign: serialize(null),
    forbidden: new Error("permission denied"),
    newer: fileOf(PROTOCOL_VERSION + 1),
  };
  const host = hostWith({ ...unusable, first: fileOf(2), current: fileOf(PROTOCOL_VERSION) });
  const { saved, problems } = await readSaved(host, "saved");
  expect([...saved.keys()]).toEqual(["saved/first", "saved/current"]);
  expect(problems).toEqual(Object.keys(unusable).map((name) => expect.stringContaining(`saved/${name} (`)));
});

test("a link that is down says nothing about a file", async () => {
  const error = new BlockyardError("HOST_UNREACHABLE", "down");
  await expect(readSaved(hostWith({ one: error }), "saved")).rejects.toBe(error);
});

test("text that an earlier release saved stays text, though it looks like JSON", async () => {
  const file = serialize({ version: 3, node: "n1", results: [{ attempt: 1, ms: 1, value: "[1]" }] });
  const { saved } = await readSaved(hostWith({ file }), "saved");
  expect(decodePayload(saved.get("saved/file")?.results[0]?.value)).toBe("[1]");
});
