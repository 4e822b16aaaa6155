import type { ErrorCode } from "../errors.js";
import type { Probe } from "../resources/probe.js";
import type { NodeSpec, Slot } from "../resources/types.js";
import type { Asked, AttemptCheckpoint, CheckpointEnd } from "./checkpoint.js";
import type { OutputMessage, ToFollowed } from "./following.js";
import type { Payload } from "./payload.js";
import type { TaskFiles, TaskStamps } from "./stamps.js";
import type { NodePart, RankWatch, Usage, UsageMessage } from "./usage.js";

/**
 * A resumed run may meet the managers of an earlier release, so any change to frames or messages raises it. Every
 * release must still read the first five fields of the others' `hello`, and their `shutdown`.
 */
export const PROTOCOL_VERSION = 4;

/** JavaScript that workers can call. */
export type Code =
  | { readonly type: "inline"; readonly source: string }
  /** A staged bundle. What it leaves external is looked up from `resolveFrom`, then the working directory. */
  | { readonly type: "module"; readonly path: string; readonly exportName: string; readonly resolveFrom: string };

/** Paths are on the node, relative to the run's working directory. */
export interface Surroundings {
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  /** Files written live and anew for each attempt, instead of returning the stream. */
  readonly stdout?: string;
  readonly stderr?: string;
  /** Set by the manager for a task that carries on: both files are added to, and `stdout` has this many bytes. */
  readonly appendAt?: number;
}

/** Bytes that cross a node's link once, in a `share` message, however many tasks there name them. */
export interface Shared {
  /** A hash of the bytes. */
  readonly id: string;
}

export interface CallWork {
  /** The id of a `code` message sent earlier on the same socket. */
  readonly code: number;
  readonly args: Payload;
  /** Those that `args` refers to, or that they do. */
  readonly shared?: readonly Shared[];
  /** The last argument is a list of lists, which the function gets as one. */
  readonly joinsLast?: boolean;
  readonly surroundings?: Surroundings;
  readonly taskFiles?: TaskFiles;
}

export interface CommandWork {
  /** A string runs in bash with `-euo pipefail`; a list is executed with no shell reading it. */
  readonly command: string | readonly string[];
  readonly surroundings?: Surroundings;
  readonly taskFiles?: TaskFiles;
  /** Shell text run once per warm shell. */
  readonly init?: string;
  /** Words put before the command, such as a container runtime. */
  readonly wrapper?: readonly string[];
  /**
   * Text by variable name: each is saved where the block's nodes can read it, and the variable holds the path. `paths`
   * start at the run's working directory, and are saved as absolute ones, one a line. `parts` are saved end to end.
   */
  readonly files?: Readonly<
    Record<string, string | { readonly paths: readonly string[] } | { readonly parts: readonly (string | Shared)[] }>
  >;
  /** Its stdout is to be its result's `value`. */
  readonly value?: "json";
  /** A stream that is not UTF-8 is kept in a file too, as a long one is. */
  readonly exactOutput?: boolean;
}

/** One of the user's own Python files. It is imported in place of anything installed under its name. */
export interface PythonModule {
  /** Dotted. */
  readonly name: string;
  /** Where it was read, which tracebacks and `__file__` give. An `__init__.py` is a package. */
  readonly file: string;
  readonly source: string;
}

/** What makes one warm Python differ from another. */
export interface Interpreter {
  /** Default `python3`. */
  readonly program?: string;
  /** Shell text run before it starts. */
  readonly init?: string;
  /** Such as "3.11", for code that was pickled, which no other can run. */
  readonly version?: string;
  /** A list of `PythonModule`, as JSON text. */
  readonly modules?: Shared;
}

export interface PythonWork {
  /** A pickle of the function, or a JSON payload that names one in a module. */
  readonly callable: Shared;
  /** A pickle of `(args, kwargs)`. */
  readonly args: Uint8Array;
  /** By the names under which those pickles ask for them. */
  readonly shared?: Readonly<Record<string, Shared>>;
  readonly interpreter: Interpreter;
  /** Its value is to be readable without Python too. */
  readonly view?: boolean;
  readonly surroundings?: Surroundings;
  readonly taskFiles?: TaskFiles;
  /** Added by the engine under MPI. The words that follow the command are run by each rank. */
  readonly launch?: { readonly work: CommandWork; readonly ranks: number };
}

interface WorkByKind {
  readonly call: CallWork;
  readonly command: CommandWork;
  readonly python: PythonWork;
}

export type WorkKind = keyof WorkByKind;

/** What a task does. Its kind chooses the runner. */
export type Work<Kind extends WorkKind = WorkKind> = { [K in Kind]: { readonly kind: K } & WorkByKind[K] }[Kind];

/** How a resumable run knows a task again. The fingerprint differs once the task has changed. */
export interface Identity {
  readonly key: string;
  readonly fingerprint: string;
  readonly asked?: Asked;
}

export interface Attempt {
  /** Unique on its manager. */
  readonly id: number;
  readonly name: string;
  /** Counts from 1. */
  readonly number: number;
  readonly work: Work;
  readonly timeoutMs?: number;
  /** Of an MPI task. */
  readonly ranks?: RankWatch;
  readonly checkpoint?: AttemptCheckpoint;
  readonly identity?: Identity;
}

/** A slot for as long as one grant holds it. Its attempts run one at a time, in order. */
export interface Lane {
  /** Drawn from the same sequence as attempt ids. */
  readonly id: number;
  readonly slot: Slot;
  /** The slot is the first rank's. The command is a launcher, so it is neither pinned nor held to the slot. */
  readonly mpi?: boolean;
  /** What it holds of the run's limits. A manager only repeats it in its hello, as it does any field of a lane. */
  readonly uses?: Readonly<Record<string, number>>;
}

export interface Output {
  readonly exitCode?: number;
  readonly signal?: string;
  /** At most 1 MiB each. A longer stream is kept whole in the file named beside it. */
  readonly stdout: string;
  readonly stderr: string;
  readonly stdoutFile?: string;
  readonly stderrFile?: string;
}

export interface Failure {
  /** `NODE_LOST` means that the job's end, or a signal from outside, cut the attempt short. */
  readonly code: ErrorCode;
  readonly message: string;
  /** What a function threw; `decodeThrown` reads it. */
  readonly thrown?: Payload;
  /** The stack of that, as text, for those who do not decode it. */
  readonly stack?: string;
}

/** How an attempt ended. It is sent only once the attempt's processes are gone. */
export interface Result {
  readonly attempt: number;
  readonly ms: number;
  readonly value?: Payload;
  readonly output?: Output;
  readonly failure?: Failure;
  readonly stamps?: TaskStamps;
  readonly usage?: NodePart<Usage>;
  readonly checkpoint?: CheckpointEnd;
  /** Present only on results that are sent again, or saved, for a coordinator that may not know the attempt. */
  readonly identity?: Identity;
}

export interface Hello {
  readonly type: "hello";
  readonly version: number;
  readonly installPath: string;
  readonly block: string;
  /** Random, and the same for the life of the process. */
  readonly manager: string;
  readonly probe: Probe;
  /** From the last `welcome`, if there was one. */
  readonly node?: NodeSpec;
  /** Until the manager stops its tasks for the wall time. */
  readonly remainingMs?: number;
  /** The highest attempt or lane id that it has seen. */
  readonly lastId: number;
  /** The ids of the shared values that it has. */
  readonly shared?: readonly string[];
  /** Attempts waiting or running. One that is neither here nor in `results` never started, and never will. */
  readonly lanes: readonly (Lane & { readonly attempts: readonly Pick<Attempt, "id" | "name" | "identity">[] })[];
  /** All that were never acknowledged. */
  readonly results: readonly Result[];
  /** Acknowledging this number covers `results`. */
  readonly sequence: number;
}

export type ManagerMessage =
  | Hello
  | UsageMessage
  | OutputMessage
  /** For an attempt that was sent with `announce`. */
  | { readonly type: "started"; readonly attempt: number }
  | {
      readonly type: "results";
      readonly sequence: number;
      readonly results: readonly Result[];
      /** Attempts that did not start and never will. */
      readonly returned: readonly number[];
    }
  /** Sent before the results that it explains. The manager starts nothing more. */
  | { readonly type: "leaving"; readonly cause: "walltime" | "signal" }
  | { readonly type: "notice"; readonly message: string };

export interface Welcome {
  readonly type: "welcome";
  readonly node: NodeSpec;
  readonly enforceMemory: boolean;
  /** As in `watch`. */
  readonly watched?: readonly string[];
}

export interface RunMessage {
  readonly type: "run";
  readonly lane: Lane;
  readonly attempts: readonly Attempt[];
  /** An attempt still waiting behind another after this long is returned. Warming a worker does not count. */
  readonly startWithinMs: number;
  /** Say when each attempt starts. */
  readonly announce?: boolean;
  /** Saves sending an `ack` of this sequence. */
  readonly ack?: number;
}

export type CoordinatorMessage =
  | Welcome
  | { readonly type: "code"; readonly id: number; readonly code: Code }
  /** The manager keeps it, even over a new socket, until it is told to forget it. */
  | { readonly type: "share"; readonly id: string; readonly bulk: Uint8Array }
  | { readonly type: "forget"; readonly ids: readonly string[] }
  | RunMessage
  | ToFollowed
  /** Return the lane's attempts that have not started. */
  | { readonly type: "recall"; readonly lane: number }
  /** Each ends in a `CANCELLED` result, or is returned, unless it has ended already. */
  | { readonly type: "cancel"; readonly attempts: readonly number[] }
  /** Warn those of the lane's attempts that checkpoint now, since another block is ready for them. */
  | { readonly type: "warn"; readonly lane: number }
  /** Measure the MPI ranks that have these tags, and no others. */
  | { readonly type: "watch"; readonly tags: readonly string[] }
  | { readonly type: "ack"; readonly sequence: number }
  /** End every process and exit: with 0, or with 1 after printing `refusal`. */
  | { readonly type: "shutdown"; readonly refusal?: string };

/** What a manager of a resumable run leaves behind when it exits untold: the results that nobody acknowledged. */
export interface SavedResults {
  readonly version: number;
  readonly node: string;
  /** When it exited, in milliseconds since the epoch: the only witness to how long an unattended block ran. */
  readonly leftAtMs?: number;
  readonly results: readonly Result[];
}
