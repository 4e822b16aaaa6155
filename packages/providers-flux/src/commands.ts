import { type CommandResult, couldNotAsk, type Host } from "@blockyard/core/providers";

/** A job gets the submitter's variables. From inside another job, these would bind the new one to that job's devices. */
const LEAKS = "PMI_.*|PMIX_(?!MCA_).*|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK";

/** Otherwise ids begin with ƒ, and a locale that lacks it can fail a command after its job is made. */
const ASCII = { FLUX_F58_FORCE_ASCII: "1" };

export function runFlux(host: Host, args: readonly string[]): Promise<CommandResult> {
  return host.run(["flux", ...args], { env: ASCII, dropEnv: LEAKS });
}

/** The address of the instance that `runFlux` reaches, or "" for the site's own. */
export async function askInstance(host: Host): Promise<string> {
  return /^\w+:\/\/.*/m.exec((await host.run(["printenv", "FLUX_URI"])).stdout)?.[0] ?? "";
}

/**
 * Runs a command in the instance at `uri`. The site's own outlasts an outage, but a user's is over once nothing
 * answers. Then this one is asked: it may be the same, seen from another node, or else says that it has no such jobs.
 */
export async function runFluxAt(host: Host, uri: string, args: readonly string[]): Promise<CommandResult> {
  const env = uri === "" ? ASCII : { ...ASCII, FLUX_URI: uri };
  const result = await host.run(["flux", ...args], { env, dropEnv: `${LEAKS}|FLUX_URI` });
  const isOver = uri !== "" && result.exitCode !== 0 && /unable to connect to flux/i.test(result.stderr);
  return isOver ? runFlux(host, args) : result;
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
