import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { cliPath, root, runCli, tempDir } from "./helpers.js";

test("the tutorial's files and commands give what it says", async () => {
  const tutorial = readFileSync(join(root, "docs/tutorial.md"), "utf8");
  const dir = tempDir({ "bin/blockyard": `#!/bin/sh\nexec "${process.execPath}" "${cliPath}" "$@"\n` });
  const env = { PATH: `${dir}/bin:${process.env.PATH}` };
  const files: Record<string, string> = { csv: "ranges.csv", awk: "count.awk", yaml: "primes.yaml" };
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

test("the first pipeline of the manual makes a task for each lane, and one for each sample", async () => {
  const page = readFileSync(join(root, "docs/pipelines.md"), "utf8");
  const [, text = ""] = /^```yaml\n(.*?)^```/ms.exec(page) ?? [];
  const files = { "ref/genome.fa": "", "fastq/a.1.fq": "a1\n", "fastq/a.2.fq": "a2\n", "fastq/b.1.fq": "b1\n" };
  const dir = tempDir({
    ...files,
    "run.yaml": `${text}executors: { here: { provider: { type: local, cores_per_node: 2, oversubscribe: true } } }`,
    "lanes.csv": "sample,lane,reads\na,1,fastq/a.1.fq\na,2,fastq/a.2.fq\nb,1,fastq/b.1.fq\n",
    // Stand-ins, which only pass the reads along.
    "bin/bwa": '#!/bin/sh\ncat "$2" "$3"\n',
    "bin/samtools": '#!/bin/sh\nif [ "$1" = sort ]; then cat > "$3"; else xargs cat < "$3" > "$4"; fi\n',
  });
  const { exitCode, stderr } = await runCli(["run", "run.yaml"], dir, {
    env: { PATH: `${dir}/bin:${process.env.PATH}` },
  });
  expect(exitCode, stderr).toBe(0);
  expect(["a", "b"].map((sample) => readFileSync(join(dir, `${sample}.bam`), "utf8"))).toEqual(["a1\na2\n", "b1\n"]);
});
