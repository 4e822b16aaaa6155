/** Every worker has its own value of this variable, which marks even the descendants that have left its session. */
export const MARK_VARIABLE = "BLOCKYARD_WORKER";

export interface ProcessInfo {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** 0 where the system does not say. */
  readonly session: number;
  /** Orders processes by age, and tells apart two that had one pid. 0 where the system does not say. */
  readonly started: number;
}

/** The children of one process, which are far cheaper to list than to describe. */
export interface ChildList {
  /** Empty where the system does not say. */
  read(): number[];
  close(): void;
}

export const NO_CHILDREN: ChildList = { read: () => [], close: () => {} };

/** The living processes of this machine. Zombies and threads are left out. */
export interface ProcessTable {
  /** Whether `recent` is cheap enough to call after every task. */
  readonly quick: boolean;
  all(): ProcessInfo[];
  /** At least those that have started since the last call, but for any that `except` lists. */
  recent(except?: Iterable<ChildList>): ProcessInfo[];
  some(pids: readonly number[]): ProcessInfo[];
  childrenOf(pid: number): ChildList;
  markOf(pid: number): string | undefined;
  /** With `exact`, which is slower, shared pages are divided among their users and files' pages are left out. */
  memoryMb(pids: readonly number[], exact: boolean): number;
}
