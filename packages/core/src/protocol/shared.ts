import type { Shared, Work } from "./messages.js";

const NONE: readonly Shared[] = [];

/** All that must be on a node before the work can run there. */
export function sharedOf(work: Work): readonly Shared[] {
  if (work.kind === "command") {
    if (!work.files) return NONE;
    const parts = Object.values(work.files).flatMap((file) =>
      typeof file === "object" && "parts" in file ? file.parts : [],
    );
    return parts.filter((part) => typeof part !== "string");
  }
  if (work.kind === "call") return work.shared ?? NONE;
  const named = work.shared ? Object.values(work.shared) : NONE;
  const { modules } = work.interpreter;
  return modules ? [work.callable, modules, ...named] : [work.callable, ...named];
}
