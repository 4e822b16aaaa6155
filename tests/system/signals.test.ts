import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { resultOf, slurmProgram } from "../slurm/programs.js";
import { expectNoJobs, project, queue, slurm } from "./helpers.js";

// `scancel --signal` takes the same way as `sbatch --signal`, which may come as much as a minute early.
test.each([
  ["USR1", "the job's steps", []],
  ["USR2", "the batch script", ["--batch"]],
])("SIG%s to %s warns a command and a call once, and they carry on", async (name, _, flags) => {
  const command = `trap 'echo warned; : > warned-a' ${name}; : > on-a; until [ -e go ]; do sleep 0.05 || true; done`;
  const body = `
    const call = yard.submit(async () => {
      const fs = require("fs");
      let count = 0;
      process.on("SIG${name}", () => fs.writeFileSync("warned-b", String(++count)));
      fs.writeFileSync("on-b", "");
      while (!fs.existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 50));
      return [count, process.env.BLOCKYARD_ATTEMPT];
    });
    const { stdout } = await yard.exec(${JSON.stringify(`${command}; echo $BLOCKYARD_ATTEMPT`)});
    return { stdout, call: await call };`;
  const here = project();
  const result = resultOf(
    here.program(slurmProgram({ provider: { coresPerNode: 2 }, scaling: { maxBlocks: 1 } }, body)),
  );
  const count = (prefix: string) => readdirSync(here.dir).filter((file) => file.startsWith(prefix)).length;
  await expect.poll(() => count("on-")).toBe(2);
  await slurm("scancel", `--signal=${name}`, ...flags, ...(await queue()).map(({ id }) => id));
  await expect.poll(() => count("warned-")).toBe(2);
  // Long enough for a second warning to come.
  await here.run(["sh", "-c", "sleep 1; : > go"]);
  expect(await result).toEqual({ stdout: "warned\n1\n", call: [1, "1"] });
  await expectNoJobs();
});
