import { BlockyardError, messageOf } from "@blockyard/core";
import type { Batches } from "./input.js";
import type { LineIntake } from "./line.js";

/** Hands the values to a run no faster than it takes them. Never rejects. */
export async function sendValues(batches: Batches, intake: LineIntake): Promise<void> {
  try {
    for await (const batch of batches) if (!(await intake.add(batch))) return;
    intake.end();
  } catch (error) {
    intake.end({ code: error instanceof BlockyardError ? error.code : "INVALID_TASK", message: messageOf(error) });
  }
}
