// Each schedd numbers its own jobs, and a site may have one on each login node. So a job's id names its schedd.
import { type CommandResult, type Host, needingScheduler } from "@blockyard/core/providers";

/** No job has this id, so the answer is only a heading, and costs the schedd no search. */
export function askSchedd(host: Host): Promise<CommandResult> {
  return needingScheduler("HTCondor", host.run(["condor_q", "-totals", "999999999.0"]));
}

/** The schedd that the commands reach by default, or "" if the answer does not say. */
export function scheddIn({ stdout }: CommandResult): string {
  return /^-- Schedd: (\S+) :/m.exec(stdout)?.[1] ?? "";
}

/** The flags that make a command reach `schedd`. The default one needs none, and so no collector to find it. */
export async function flagsFor(host: Host, schedd: string): Promise<string[]> {
  return schedd === "" || schedd === scheddIn(await askSchedd(host)) ? [] : ["-name", schedd];
}
