import { shellQuote } from "@blockyard/core";
import { HOSTFILE, type Launcher, type MpiScheduler } from "@blockyard/core/providers";
import { fluxRun, LOAD_BYPASS } from "./launch.js";
import { JOB_VARIABLES, OWN_INSTANCE } from "./node.js";

// Reads the instance's nodes, and then each rank's. It prints Flux's resources with a core for each rank, since the
// map must agree with them, and then the map. Flux wants the nodes in its own order, and knows them by their places.
const PLACE = String.raw`{ name = $0; sub(/\..*/, "", name) }
NR == FNR { if (!(name in at)) at[name] = NR - 1; host[NR - 1] = $0; next }
!(name in at) { print "Flux has no node called " $0 > "/dev/stderr"; failed = 1; exit 1 }
{ on[ranks++] = at[name]; count[at[name]]++ }
END {
  if (failed) exit 1
  for (i = 0; i in host; i++) if (i in count) {
    place[i] = nodes++; hosts = hosts "," host[i]; having[count[i]] = having[count[i]] "," i
  }
  for (n in having) sets = sets sprintf(",{\"children\":{\"core\":\"%s\"},\"rank\":\"", n == 1 ? 0 : "0-" (n - 1)) substr(having[n], 2) "\"}"
  for (i = 0; i < ranks; i = j) {
    for (j = i; j < ranks && on[j] == on[i]; j++) {}
    map = map ",[" place[on[i]] ",1," (j - i) ",1]"
  }
  print "{\"version\":1,\"execution\":{\"R_lite\":[" substr(sets, 2) "],\"nodelist\":[\"" substr(hosts, 2) "\"]}} [" substr(map, 2) "] " nodes
}`;

// A job outlives a `flux run` that is killed. The first rank is on the launcher's node.
// Flux waits for whoever holds PMI_FD, and a manager for whoever has its worker's mark.
const END_WITH_LAUNCHER = [
  "[[ $FLUX_TASK_RANK == 0 ]] || exit",
  '[[ ! $PMI_FD ]] || eval "exec $PMI_FD>&-"; unset BLOCKYARD_WORKER',
  'setsid sh -c "while kill -0 $0; do sleep 0.5; done; flux job kill --signal=KILL $FLUX_JOB_ID" &',
];

// Flux's own exit-on-error drops the ranks' last output, and heeds only the first rank to end. A job's exit code is the
// highest of its ranks', so those that are stopped give the lowest. Bash's remarks on them are not wanted.
const END_ON_FAILURE = [
  "_stopped=; trap _stopped=1 TERM; trap : USR1 USR2",
  'exec {_errors}>&2 2>/dev/null; "$@" 2>&$_errors {_errors}>&-; _code=$?',
  "((_code)) || exit 0",
  "[[ ! $_stopped ]] || exit 1",
  'flux job raise --type=rank "$FLUX_JOB_ID" "rank $FLUX_TASK_RANK on $HOSTNAME exited with code $_code"',
  "exit $_code",
];

const launch: Launcher = (ranks, args) => ({
  lines: [
    `[[ \${${OWN_INSTANCE}-} ]] || ${LOAD_BYPASS}`,
    `_placed=$(flux hostlist --expand --delimiter=$'\\n' instance | awk ${shellQuote(PLACE)} - ${HOSTFILE}) || exit`,
    'read -r _resources _map _nodes <<<"$_placed"',
    ...fluxRun({
      resources: '"$_resources"',
      options: [
        `--job-name=blockyard-mpi --nodes="$_nodes" --ntasks=${ranks.length} --taskmap="manual:$_map"`,
        // Each rank takes up its own cores and devices. mpibind is a plugin that large sites load.
        "-o cpu-affinity=off -o gpu-affinity=off -o mpibind=off",
        ...args.map(shellQuote),
      ],
      beside: END_WITH_LAUNCHER,
      run: END_ON_FAILURE,
    }),
  ],
});

export const mpi: MpiScheduler["mpi"] = {
  launcher: { name: "flux", launch },
  variables: "FLUX_*",
  reset: `unset ${JOB_VARIABLES.join(" ")}\n`,
};
