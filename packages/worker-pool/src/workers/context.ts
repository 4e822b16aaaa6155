import type { NodeScheduler } from "@blockyard/core/resources";
import type { Census } from "../processes/census.js";
import type { Guardian } from "../processes/guardian.js";
import type { RankSignals } from "../usage/rank-signals.js";
import type { Sampler } from "../usage/sampler.js";
import type { Headroom } from "./headroom.js";
import type { KernelKills } from "./memory.js";
import type { SharedStore } from "./shared-store.js";

/** What all the workers of one manager share. */
export interface ManagerContext {
  readonly runDir: string;
  readonly workDir: string;
  readonly block: string;
  /** The bundled file, which is also the program of the workers that run JavaScript calls. */
  readonly managerPath: string;
  readonly schedulers: readonly NodeScheduler[];
  readonly census: Census;
  readonly sampler: Sampler;
  readonly rankSignals: RankSignals;
  readonly guardian: Guardian;
  readonly kernelKills: KernelKills;
  readonly headroom: Headroom;
  readonly shared: SharedStore;
  /** Whether the job has had a scheduler's warning signal since then. */
  wasWarnedSince(atMs: number): boolean;
  /** Who has had this signal, if the scheduler has just sent it to the job. */
  jobSignal(signal: NodeJS.Signals): Promise<"all" | "manager" | undefined>;
  /** When the manager stops its tasks for the wall time. */
  stopsAtMs(): number;
  /** Resolves to whether the manager has been told that the job is ending, by now or within this time. */
  jobEndsWithin(ms: number): Promise<boolean>;
  /** Gives a name that nothing else in the run has. */
  uniqueName(): string;
  /** Tells the user, once for each message. */
  notify(message: string): void;
}
