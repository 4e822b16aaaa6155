/** What all the processes of an attempt have used between them. */
export interface Usage {
  readonly cpuSeconds: number;
  /** In MiB, without the pages of files, and with shared pages counted once. Absent if it ended before any sample. */
  readonly peakMemoryMb?: number;
  /** Of an MPI task, whose memory is asked for by the process: the highest peak of any one. */
  readonly largestProcessMb?: number;
}

/** Of an attempt that is running. */
export interface LiveUsage extends Usage {
  readonly memoryMb?: number;
  /** Over the last few seconds. */
  readonly busyCores: number;
}

/** As one manager sees it. With `otherHosts`, it is whole only once the ranks on that many hosts have been added. */
export type NodePart<Figures extends Usage> = Figures & { readonly otherHosts?: number };

/** MPI ranks need not descend from any manager, so they are found by their value of this variable. */
export const RANK_TAG_VARIABLE = "BLOCKYARD_RANK_TAG";

export interface RankWatch {
  /** Of the ranks on the host that runs the launcher. */
  readonly tag: string;
  readonly otherHosts: number;
}

export type UsageMessage =
  /** Sent every few seconds while tasks run, and once more when they have stopped. */
  | {
      readonly type: "usage";
      /** With the attempts that were too short to be listed, and ranks that were launched from elsewhere. */
      readonly busyCores: number;
      readonly attempts: readonly (readonly [attempt: number, usage: NodePart<LiveUsage>])[];
    }
  /** Sent at each sample, so that it is there before the launcher's result. */
  | { readonly type: "ranks"; readonly tag: string; readonly usage: LiveUsage };
