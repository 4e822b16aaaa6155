import { basename } from "node:path";
import type { Provider } from "blockyard";
import { expect, test } from "vitest";
import { tempDir } from "./helpers.js";
import { startIn } from "./library-yards.js";

test("a provider of the user's own is given Node as the first word of the manager's command", async () => {
  let given: readonly string[] = [];
  const provider: Provider = {
    type: "own",
    layout: { nodes: 1, hints: { cores: 1 }, onHost: true },
    render: () => "",
    async submit(_, { managerCommand }) {
      given = managerCommand;
      return { type: "rejected", message: "seen" };
    },
    status: async (_, ids) => ids.map(() => ({ type: "gone" })),
    find: async () => [],
    cancel: async () => {},
  };
  const yard = await startIn(tempDir(), { executors: { own: { provider } } });
  await expect(yard.exec("true")).rejects.toThrow("seen");
  expect(given.slice(0, 3).map((word) => basename(word))).toEqual([
    basename(process.execPath),
    expect.stringMatching(/^manager.*\.mjs$/),
    "--run-dir",
  ]);
});

test.each([
  ["only its own size, if its layout has no minNodes", undefined, 4],
  ["the size that the work fills, if it has", 1, 1],
])("a provider of the user's own is asked for %s", async (_, minNodes, nodes) => {
  const provider: Provider = {
    type: "own",
    layout: { nodes: 4, minNodes, hints: { cores: 1 }, onHost: true },
    render: () => "",
    submit: async (_, job) => ({ type: "rejected", message: `asked for ${job.nodes}` }),
    status: async (_, ids) => ids.map(() => ({ type: "gone" })),
    find: async () => [],
    cancel: async () => {},
  };
  const yard = await startIn(tempDir(), { executors: { own: { provider } } });
  await expect(yard.exec("true")).rejects.toThrow(`asked for ${nodes}`);
});
