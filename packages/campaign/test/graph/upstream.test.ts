import { randomBytes } from "node:crypto";
import { decodePayload } from "@blockyard/core/protocol";
import { openJournal } from "@blockyard/journal";
import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { campaignOf } from "../../../app/test/run-file/helpers.js";
import type { Join } from "../../src/graph/types.js";
import { reportingLosses, upstreamResults } from "../../src/graph/upstream.js";

test("a stream that the store's cap has cut is never passed on in part", async () => {
  const { groups } = await campaignOf("part: { run: x, matrix: { n: [1, 2, 3] } }\nsum: { run: x, needs: part }");
  const journal = await openJournal(tempDir(), { storeCapBytes: 1000 });
  onTestFinished(() => journal.close());
  const stdout = randomBytes(4000).toString("hex");
  const output = { exitCode: 0, stdout, stderr: "short" };
  for (const n of [1, 2, 3]) {
    const identity = { key: `part[n=${n}]`, name: "part", fingerprint: "f" };
    journal.recordTask(identity, { state: "succeeded", output, attempts: 1, ms: 1, cores: 1 });
  }

  const warnings: string[] = [];
  const read = reportingLosses(
    (group, row) => journal.read(group.keyOf(row)),
    (warning) => warnings.push(warning),
  );
  const cut = { stdout: undefined, stdout_lost: expect.stringContaining("cut short"), stderr: "short" };
  const { results } = upstreamResults(groups[1]?.joins[0] as Join, 0, read, decodePayload);
  expect(results).toMatchObject([{ stdout, stdout_lost: undefined }, cut, cut]);
  expect(warnings).toEqual([expect.stringMatching(/stdout of part\[n=2\] was cut short.*give part a `stdout` file/)]);
});
