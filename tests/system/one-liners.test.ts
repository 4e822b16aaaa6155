import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { root } from "../helpers.js";
import { expectNoJobs, jobIds, project, queue, slurm } from "./helpers.js";

const READS = { "a.fq": "AC\n", "b c.fq": "GT\n", "$(d).fq": "TT\n" };

test.each([
  ["login", [], ""],
  ["laptop", ["--ssh", "login"], "--upload '*.fq' --download '*.gz'"],
] as const)(
  "on the %s: save executors, map over files, and feed one job from two terminals",
  async (side, ssh, copy) => {
    const here = project({ ...READS, "pool.yaml": "executors: site\n", "sub/e.fq": "GG\n" }, side);
    const env = { XDG_CONFIG_HOME: join(here.dir, "config") };
    const type = (line: string) => here.run(["bash", "-c", line], { env });
    const succeed = async (line: string): Promise<string> => {
      const { exitCode, stdout, stderr } = await type(line);
      expect(exitCode, `${line}\n${stderr}`).toBe(0);
      return stdout;
    };
    const unzipped = (name: string): string => gunzipSync(readFileSync(join(here.dir, `${name}.gz`))).toString();

    await succeed(`blockyard init --executors site ${ssh.join(" ")}`);
    const saved = here.read("config/blockyard/site.yaml");
    expect(saved).toMatch(
      /type: slurm\n +partition: "\w+".*\n +account: "\w+".*\n +walltime: .*\n +cores_per_node: \d+/,
    );

    const [readmeLine = ""] =
      /^blockyard map --executors .*/m.exec(readFileSync(join(root, "README.md"), "utf8")) ?? [];
    await succeed(readmeLine.replace(/map --executors \w+/, `map --executors site ${copy}`));
    expect(Object.keys(READS).map(unzipped)).toEqual(Object.values(READS));
    await expectNoJobs();

    // On the laptop the pool is left on the login node, which is the longest way for its work to go.
    here.write({ "config/blockyard/site.yaml": saved.replace("max_blocks: 4", "max_blocks: 1\n      min_blocks: 1") });
    await succeed("blockyard run pool.yaml --keep --detach");
    // Neither can end unless the other is running.
    const meet = (own: string, other: string): string => `touch ${own}; until [ -e ${other} ]; do sleep 0.1; done`;
    const outputs = await Promise.all([
      succeed(
        `blockyard exec --in pool.yaml '${meet("one", "sub/two")}; head -c 2000000 /dev/urandom >big; echo $SLURM_JOB_ID'`,
      ),
      succeed(
        `cd sub; blockyard map --in ../pool.yaml ${copy} '${meet("two", "../one")}; gzip -k {}; echo $SLURM_JOB_ID' ::: *.fq`,
      ),
    ]);
    expect(outputs).toEqual([...(await queue()), ...(await queue())].map(({ id }) => id));
    expect(unzipped("sub/e.fq")).toBe("GG\n");
    expect(await succeed("blockyard map --in pool.yaml cat ::: big | cksum")).toBe(
      await succeed("blockyard exec --in pool.yaml 'cksum <big'"),
    );
    expect(existsSync(join(here.dir, "big"))).toBe(side === "login");

    await succeed("blockyard cancel pool.yaml");
    await expectNoJobs();
    const late = await type("blockyard exec --in pool.yaml true");
    expect([late.exitCode, late.stderr]).toEqual([2, expect.stringMatching(/blockyard run pool.yaml --keep/)]);
  },
);

test("thousands of quick commands each print once and in order, though their job is cancelled part of the way", async () => {
  const here = project({ "site.yaml": "executors: { cpu: { provider: { type: slurm, cores_per_node: 2 } } }\n" });
  const values = "seq 5999; until [ -e cancelled ]; do sleep 0.1; done; echo 6000";
  const line = `(${values}) | blockyard map --executors site.yaml -k expr {} + 1 > out`;
  const mapping = here.run(["bash", "-c", line]);
  const printed = (): number => (existsSync(join(here.dir, "out")) ? here.read("out").length : 0);
  await expect.poll(printed, { interval: 20 }).toBeGreaterThan(5000);
  await slurm("scancel", ...(await jobIds()));
  here.write({ cancelled: "" });

  const { exitCode, stderr } = await mapping;
  expect([exitCode, stderr]).toEqual([0, expect.stringContaining("Lost block 1")]);
  expect(here.read("out")).toBe(Array.from({ length: 6000 }, (_, n) => `${n + 2}\n`).join(""));
  await expectNoJobs();
});
