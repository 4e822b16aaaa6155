import type { Settled } from "@blockyard/core/engine";
import { MISSING, pathOf, type TaskFiles } from "@blockyard/core/protocol";
import type { HostFiles } from "@blockyard/core/providers";

/**
 * Whether a success is still true to the task's declared files. One that an earlier coordinator began has the right
 * fingerprint, though its inputs may have been edited, or its outputs removed, before this run was even started.
 */
export async function isCurrent(
  { stamps }: Settled,
  { inputs = [], outputs = [] }: TaskFiles,
  files: HostFiles,
): Promise<boolean> {
  const declared = new Set(inputs.map(pathOf));
  // An input that the task moved or compressed cannot be read again.
  if (stamps?.after?.some(([path, , contents]) => declared.has(path) && contents !== MISSING)) return false;
  const before = stamps?.before.filter(([path]) => declared.has(path)) ?? [];
  if (stamps?.folders && (await files.depleted(stamps.folders)).length > 0) return false;
  const [now, missing] = await Promise.all([files.stamp(before), files.missing(outputs)]);
  return (
    missing.length === 0 && now.every(([, , contents], at) => contents === MISSING || contents === before[at]?.[2])
  );
}
