import type { scalingSchema } from "@blockyard/core/engine";
import type { Provider } from "@blockyard/core/providers";
import type { workersSchema } from "@blockyard/core/resources";
import type * as z from "zod";
import type { builtInProviderSchema } from "./providers.js";

/** The settings of a built-in provider, told apart by `type`. */
export type ProviderOptions = z.input<typeof builtInProviderSchema>;
export type WorkerOptions = z.input<typeof workersSchema>;
export type ScalingOptions = z.input<typeof scalingSchema>;

export interface ExecutorOptions {
  /** Default: this machine. */
  provider?: ProviderOptions | Provider;
  /** Per-worker limits, which are also the request of a task that states none. */
  workers?: WorkerOptions;
  scaling?: ScalingOptions;
}
