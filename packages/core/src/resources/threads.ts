// The variables by which common libraries are told how many threads to start.
import type { Environment } from "./node-scheduler.js";

/** Left alone, these libraries count the node's cores, or the threads of the cores that they are pinned to. */
const ALWAYS = [
  ...["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"],
  ...["GOMAXPROCS", "TF_NUM_INTRAOP_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "OPENCV_FOR_THREADS_NUM"],
];

/**
 * Most of these outrank OMP_NUM_THREADS, which their libraries otherwise follow. To set them unasked would defeat a
 * task's own `OMP_NUM_THREADS=1`. Julia has one thread unless it is told otherwise.
 */
const IF_INHERITED = [
  ...["MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "BLIS_NUM_THREADS", "OMP_THREAD_LIMIT"],
  ...["NUMEXPR_NUM_THREADS", "NUMEXPR_MAX_THREADS", "R_DATATABLE_NUM_THREADS", "JULIA_NUM_THREADS"],
];

export const THREAD_VARIABLES: readonly string[] = [...ALWAYS, ...IF_INHERITED];

export function threadEnvironment(cores: number, inherited: Environment): Record<string, string> {
  const names = [...ALWAYS, ...IF_INHERITED.filter((name) => inherited[name] !== undefined)];
  return Object.fromEntries(names.map((name) => [name, String(cores)]));
}

/** Bash for before an MPI launcher, which may reset the counts. It notes those that the task has chosen itself. */
export const NOTE_THREAD_COUNTS: string = `for __by_name in ${THREAD_VARIABLES.join(" ")}; do
  [[ \${!__by_name:-$BLOCKYARD_CORES} == "$BLOCKYARD_CORES" ]] || export "BLOCKYARD_OWN_$__by_name=\${!__by_name}"
done`;

/** Bash for a rank that has taken up its slot. It leaves alone what is in the task's `env`. */
export function rankThreadCounts(env: Environment): string {
  const free = (names: readonly string[]): string[] => names.filter((name) => !(name in env));
  const ifSet = free(IF_INHERITED).map((name) => `\${${name}+${name}}`);
  return `for __by_name in ${[...free(ALWAYS), ...ifSet].join(" ")}; do export "$__by_name=$BLOCKYARD_CORES"; done
for __by_name in \${!BLOCKYARD_OWN_*}; do export "\${__by_name#BLOCKYARD_OWN_}=\${!__by_name}"; unset "$__by_name"; done`;
}
