import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { cliPath, root, runCli, tempDir } from "./helpers.js";

test("the tutorial's files and commands give what it says", async () => {
  const tutorial = readFileSync(join(root, "docs/tutorial.md"), "utf8");
  const dir = tempDir({ "bin/blockyard": `#!/bin/sh\nexec "${process.execPath}" "${cliPath}" "$@"\n` });
  const env = { PATH: `${dir}/bin:${process.env.PATH}` };
  const files: Record<string, string> = { csv: "ranges.csv", yaml: "primes.yaml" };
  // What follows the first session at a cluster's prompt needs a cluster.
  const blocks = tutorial.slice(0, tutorial.indexOf("```console")).matchAll(/^```(\w+)\n(.*?)^```/gms);
  for (const [, language = "", text = ""] of blocks) {
    const file = files[language];
    if (file) appendFileSync(join(dir, file), text);
    for (const line of file ? [] : text.trim().split("\n")) {
      const { exitCode, stdout, stderr } = await execa("bash", ["-c", line], { cwd: dir, env, reject: false });
      expect(exitCode, `${line}\n${stderr}`).toBe(line.endsWith("# exits 1") ? 1 : 0);
      if (line.startsWith("cat ")) expect(stdout).toBe(line.split("# ")[1]);
    }
  }
  const { stdout } = await runCli(["plan", "primes.yaml", "--json"], dir);
  expect(JSON.parse(stdout)).toMatchObject({ done: 4, executors: { cpu: { type: "slurm", workers_per_node: 2 } } });
});
