import * as z from "zod";
import { count, type Duration, positiveDuration } from "../config/fields.js";
import { CHECKPOINT_SIGNALS, type Checkpoint, type CheckpointSignal, type Needs } from "./types.js";

const DEFAULT_MAX_RESTARTS = 20;

export interface CheckpointOptions {
  /** What warns it. Default `TERM`. With `none`, it looks for the file `warned` in `$BLOCKYARD_CHECKPOINT_DIR`. */
  signal?: CheckpointSignal | `SIG${Exclude<CheckpointSignal, "none">}`;
  /** How long it gets to save its state. Default `5m`, or a tenth of a block if that is less. */
  before?: Duration;
  /** Default 20. */
  maxRestarts?: number;
}

const signal = z.string().transform((typed, context) => {
  const name = typed.toUpperCase().replace(/^SIG/, "");
  const known = CHECKPOINT_SIGNALS.find((each) => each.toUpperCase() === name);
  if (known) return known;
  context.addIssue({ code: "custom", message: `expected one of ${CHECKPOINT_SIGNALS.join(", ")}, not "${typed}"` });
  return z.NEVER;
});

const fields = z.strictObject({
  signal: signal.optional().describe(`What warns it: ${CHECKPOINT_SIGNALS.join(", ")}. Default TERM`),
  before: positiveDuration.optional().describe("Its time to save. Default 5m, or a tenth of a block if that is less"),
  maxRestarts: count.optional().describe("How often it may carry on after being stopped. Default 20"),
});

export const checkpointSchema: z.ZodType<Checkpoint | undefined> = z.union([z.boolean(), fields]).transform((given) => {
  if (given === false) return undefined;
  const { signal = "TERM", before, maxRestarts = DEFAULT_MAX_RESTARTS } = given === true ? {} : given;
  return { signal, beforeMs: before, maxRestarts };
});

export function withCheckpoint(needs: Needs, checkpoint: Checkpoint | undefined): Needs {
  return checkpoint ? { ...needs, checkpoint } : needs;
}
