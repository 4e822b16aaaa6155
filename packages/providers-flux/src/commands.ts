import { type CommandResult, couldNotAsk, type Host } from "@blockyard/core/providers";

/** A job gets the submitter's variables. From inside another job, these would bind the new one to that job's devices. */
const LEAKS = "PMI_.*|PMIX_(?!MCA_).*|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK";

export function runFlux(host: Host, args: readonly string[]): Promise<CommandResult> {
  // Otherwise ids begin with ƒ, and a locale that lacks it can fail a command after its job is made.
  return host.run(["flux", ...args], { env: { FLUX_F58_FORCE_ASCII: "1" }, dropEnv: LEAKS });
}

/** What a command prints. Rejects with `SCHEDULER_UNAVAILABLE` if it fails. */
export async function askFlux(host: Host, args: readonly string[]): Promise<string> {
  const result = await runFlux(host, args);
  if (result.exitCode !== 0) throw couldNotAsk(`flux ${args[0]}`, result);
  return result.stdout;
}

/** The object that a command printed on one line, whatever a site's wrapper has put round it. */
export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(/^\{.*\}$/m.exec(text)?.[0] ?? "");
  } catch {
    return undefined;
  }
}
