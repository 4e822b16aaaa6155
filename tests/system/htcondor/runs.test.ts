import { expect, onTestFinished } from "vitest";
import { schedulerRuns } from "../../scheduler-runs.js";
import { batchCases } from "../batch-cases.js";
import { onLogin, runSubject } from "../helpers.js";

/** Gives the user a job of the same id on the second schedd, which must still be there when the test ends. */
async function other(jobId: string): Promise<Record<string, string>> {
  const submit = "echo queue | condor_submit -terse -name schedd@far executable=/bin/true hold=true -";
  await onLogin(
    `for _ in {1..${Number.parseInt(jobId, 10)}}; do [[ $(${submit}) != "${jobId} "* ]] || exit 0; done; exit 1`,
  );
  onTestFinished(async () => {
    expect(await onLogin(`condor_q -name schedd@far ${jobId} -af JobStatus`)).toBe("5");
    await onLogin("condor_rm -name schedd@far hpc");
  });
  return { _CONDOR_SCHEDD_HOST: "schedd@far" };
}

schedulerRuns("HTCondor", () => ({
  ...runSubject({ type: "htcondor", cores_per_node: 1 }, { provider: { cores_per_node: 3 }, fit: 2 }),
  other,
}));
batchCases();
