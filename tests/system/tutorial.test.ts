import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../helpers.js";
import { expectNoJobs, project, queue } from "./helpers.js";

test("the tutorial's file moves to a Slurm cluster with the commands that it gives", async () => {
  const tutorial = readFileSync(join(root, "docs/tutorial.md"), "utf8");
  const [before = "", after = ""] = tutorial.split("```console\n");
  const blocksOf = (language: string) =>
    [...before.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, text]) => text).join("");
  const here = project({
    "ranges.csv": blocksOf("csv").replace("lots", "100000"),
    "count.awk": blocksOf("awk"),
    "primes.yaml": blocksOf("yaml"),
  });

  for (const line of after.slice(0, after.indexOf("```")).trim().split("\n")) {
    const { exitCode, stderr } = await here.run(["bash", "-c", line.replace(/^\$ /, "")]);
    expect(exitCode, `${line}\n${stderr}`).toBe(0);
  }
  expect(here.read("total.txt")).toBe("9592\n");
  expect((await queue("--states=all")).map((job) => job.workDir)).toContainEqual(expect.stringContaining(here.dir));
  await expectNoJobs();
});
