/** One stretch of a run, in equal steps of time. Its size does not depend on the number of tasks. */
export interface Timeline {
  /** Since the epoch. */
  readonly seconds: number[];
  /** As `status` would have said at each time. */
  readonly succeeded: number[];
  readonly failed: number[];
  readonly nodeHours: number[];
  /** Means over the step that ends at each time. */
  readonly heldCores: number[];
  readonly grantedCores: number[];
  /** `null` where tasks ran and nothing was measured. */
  readonly busyCores: (number | null)[];
  readonly runningBlocks: number[];
  readonly queuedBlocks: number[];
}

export interface ChartData {
  /** Times are shown as where the page was made, as in its tables. */
  readonly zone: string;
  readonly timelines: readonly Timeline[];
}
