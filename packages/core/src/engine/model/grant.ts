// What placement keeps track of: managers, the grants on their nodes, and the attempts sent to those.

import type { BlockyardError } from "../../errors.js";
import type { Reservation } from "../../executors/status.js";
import type { Identity, Lane } from "../../protocol/messages.js";
import type { LiveUsage, NodePart } from "../../protocol/usage.js";
import type { NodeSpec, Slot } from "../../resources/types.js";
import type { Amounts } from "../../tasks/uses.js";
import type { Block } from "./block.js";
import type { Claim } from "./claims.js";
import type { Restriction } from "./node-health.js";
import type { Task, TaskClass } from "./task.js";

/** A manager as the coordinator knows it. It outlives its sockets. */
export interface Manager {
  readonly id: string;
  readonly block: Block;
  readonly spec: NodeSpec;
  readonly scheduler: string | undefined;
  /** When it stops its tasks for the wall time, and how long that was from its first hello. Suspension moves it. */
  deadlineMs: number;
  readonly lifeMs: number;
  attempts: Map<number, LiveAttempt>;
  /** Those with a slot on its node, whichever manager runs them. */
  readonly grants: Set<Grant>;
  up: boolean;
  /** When it is given up, if it is not up by then. */
  lostAtMs: number;
  /** It went away by falling silent, as a suspended one does, and not by closing its socket. */
  silent?: boolean;
  /** It is given nothing new. */
  closed: boolean;
  /** Set while its node is suspected of failing tasks. */
  restriction?: Restriction;
  /** Why it has said that it is about to exit. */
  leaving?: "walltime" | "signal";
  /** The last id given to one of its lanes or attempts. */
  lastId: number;
  /** The quickest that a task has been there and back, less its own length. */
  roundTripMs: number;
  /** As it last reported. */
  busyCores?: number;
  /** By tag: the ranks that it measures for tasks that other managers run. */
  watched?: Map<string, WatchedRanks>;
}

/** The ranks of an MPI task on one of its other hosts. */
export interface WatchedRanks {
  readonly tag: string;
  readonly watcher: Manager;
  usage?: LiveUsage;
}

/** Slots in one block, taken and released together, through which the tasks of one class stream. */
export interface Grant {
  /** Absent for a lane that a manager brought back from another coordinator, or from being given up. */
  readonly taskClass: TaskClass | undefined;
  readonly slots: readonly Slot[];
  /** The manager of the first slot, which runs its attempts. */
  readonly manager: Manager;
  readonly lane: Lane;
  readonly madeAtMs: number;
  /** The claims whose spare room it stands in. */
  readonly claims: readonly Claim[];
  /** What it holds of the run's limits. */
  uses: Amounts | undefined;
  /** Attempts sent and not yet answered. */
  inFlight: number;
  /** About when the attempt that is running began. */
  busySinceMs: number;
  /** The lowest priority sent to it since it was last empty. */
  priority: number;
  /** Nothing more is sent ahead to it until it is empty. */
  stalled: boolean;
  released: boolean;
  reservation?: LiveReservation;
}

export interface LiveAttempt {
  readonly id: number;
  readonly grant: Grant;
  readonly identity: Identity | undefined;
  /** An attempt that a manager's first hello lists has none until it is adopted, and never if it is abandoned. */
  task: Task | undefined;
  /** It has been asked to stop. Unless it succeeds first, its task is cancelled with this, or lost if it is `NODE_LOST`. */
  stopping?: BlockyardError;
  /** As its manager last reported. */
  usage?: NodePart<LiveUsage>;
  ranks?: readonly WatchedRanks[];
  /** It checkpoints, and a successor is wanted for it. That stands even if the expected wait then falls. */
  isDue?: boolean;
}

/** A reservation: a grant that the application keeps, and runs its own choice of tasks in. */
export interface LiveReservation extends Reservation {
  executor: string;
  slots: readonly Slot[];
  grant?: Grant;
  readonly waiting: Task[];
  released: boolean;
}
