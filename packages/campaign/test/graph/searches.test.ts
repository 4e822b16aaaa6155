import { expect, test } from "vitest";
import { campaignOf, keysOf } from "../../../app/test/run-file/helpers.js";

const LANES = "align: { run: x, table: [{ s: a, l: 1 }, { s: b, l: 1 }, { s: a, l: 2 }] }";
const READS = { "r/a_1.fq": "", "r/a_x_2.fq": "", "r/a_b_1.fq": "", "r/c_1.fq": "" };

test.each([
  [`${LANES}\nm: { run: x, each: align, group_by: s, needs: align }`, ["m[s=a]", "m[s=b]"]],
  [`${LANES}\nm: { run: x, each: align, group_by: l, matrix: { k: [x] } }`, ["m[k=x,l=1]", "m[k=x,l=2]"]],
  ['m: { run: x, files: "r/{s}_{l}.fq", group_by: l }', ["m[l=1]", "m[l=2]"]],
  [
    'm: { run: x, matrix: { s: [a, a_b] }, files: "r/{s}_{l}.fq", key: [s, l] }',
    ["m[l=1,s=a]", "m[l=x_2,s=a]", "m[l=1,s=a_b]"],
  ],
  [`${LANES}\nm: { run: x, files: "none/{s}/{n}", needs: align }`, ["m[s=a,*]", "m[s=b,*]"]],
  ['p: { run: x, each: m }\nm: { run: x, files: "r/c_{l}.fq", needs: p }', ["m[file=r/c_1.fq,l=1]"]],
])("the rows of %s", async (tasks, keys) => {
  const { groups } = await campaignOf(tasks, READS);
  expect(keysOf(groups.find(({ name }) => name === "m"))).toEqual(keys);
});

test.each([
  [`${LANES}\nm: { run: x, each: align, group_by: ss }`, /group_by: no parameter is named ss/],
  [`${LANES}\nm: { run: echo $l, each: align, group_by: s }`, /no parameter is named l\b/],
  [`${LANES}\nm: { run: x, files: "c/{n}", group_by: n, needs: align }`, /n comes from `files`/],
  ['m: { run: x, matrix: { s: [a, d] }, files: "r/{s}_{l}.fq" }', /no file matches r\/d_\{l\}\.fq/],
  [`${LANES}\nm: { run: cat "$BLOCKYARD_NEEDED_FILES", needs: align }`, /Add `outputs` to align/],
  [`${LANES}\nm: { run: x, matrix: { s: [z] }, files: "c/{s}/{l}", needs: align }`, /no task of align agrees with s=z/],
])("%s is refused", async (tasks, message) => {
  await expect(campaignOf(tasks, READS)).rejects.toThrow(message);
});

test("a key that would repeat a task gets a note that names group_by", async () => {
  const notes = async (key: string) => (await campaignOf(`${LANES}\nm: { run: x, each: align, key: ${key} }`)).notices;
  expect(await notes("s")).toEqual([expect.stringMatching(/more than once for .*s=a.*group_by: \[s\]/)]);
  expect(await notes("[s, l]")).toEqual([]);
});
