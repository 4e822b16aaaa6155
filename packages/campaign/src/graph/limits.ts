/** What a run file may ask for. Input past a limit is refused before it is expanded. */
export const LIMITS = {
  runFileBytes: 2 ** 20,
  nesting: 32,
  aliases: 1000,
  inputFileBytes: 128 * 2 ** 20,
  /** Linux passes at most 128 KiB in one variable. */
  valueBytes: 100_000,
  parameters: 1000,
  groups: 1000,
  tasks: 5_000_000,
  /** Different requests in one group. The coordinator keeps a queue for each. */
  classes: 10_000,
  /** What one task is told of those that it needs. It travels as one payload. */
  needsTasks: 1_000_000,
  needsBytes: 128 * 2 ** 20,
} as const;
