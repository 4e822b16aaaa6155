// Each schedd numbers its own jobs, and a site may have one on each login node. So a job's id names its schedd.
import { type Host, ifInstalled } from "@blockyard/core/providers";

/** The schedd that the commands reach by default, or "" if it does not say. */
export async function askSchedd(host: Host): Promise<string> {
  // No job has this id, so the answer is only a heading, and costs the schedd no search.
  const result = await ifInstalled(host.run(["condor_q", "-totals", "999999999.0"]));
  return /^-- Schedd: (\S+) :/m.exec(result?.stdout ?? "")?.[1] ?? "";
}

/** The flags that make a command reach `schedd`. The default one needs none, and so no collector to find it. */
export async function flagsFor(host: Host, schedd: string): Promise<string[]> {
  return schedd === "" || schedd === (await askSchedd(host)) ? [] : ["-name", schedd];
}
