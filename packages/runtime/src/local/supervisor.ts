import type { JobEnd, JobStatus } from "@blockyard/core/providers";

/** Comes before the tag and the folder in a supervisor's arguments, which is how `ps` knows one. */
export const SUPERVISOR_MARK = "blockyard-job";

/** How long a job's processes have between SIGTERM and SIGKILL. */
const KILL_DELAY_SECONDS = 5;

/**
 * The little that a scheduler does for a job: it ends the script at the wall time or when cancelled, leaves none of
 * its processes behind, and records how it ended. It leads a process group, and runs in the bash 3.2 of macOS.
 *
 * Beside it lie `job-PID.end`, and for other machines that share the folder, `job-PID.alive` and `job-PID.cancel`.
 * Arguments: the wall time in seconds or 0, the script, then the three words that `ps` looks for.
 */
export const SUPERVISOR: string = `#!/bin/bash
# Written by Blockyard. Runs one block's script, and cleans up after it.
set +eu # in case SHELLOPTS was inherited
record=$(dirname "$0")/job-$$
walltime=$1
tag=$4

# Prints the living processes of this job: its group, those given, and all that descend from either.
# The supervisor's own shells, and what they are running now, are left out.
family() {
  ps -A -ww -o pid= -o ppid= -o pgid= -o stat= -o args= | awk -v group=$$ -v known="$*" '
    BEGIN { count = split(known, pids, " "); for (i = 1; i <= count; i++) member[pids[i]] = 1 }
    $4 ~ /^Z/ { next }
    $3 == group && $(NF - 2) == "${SUPERVISOR_MARK}" { own[$1] = 1; next }
    { parent[$1] = $2; leader[$1] = $3; program[$1] = $5 }
    END {
      for (pid in parent) if (leader[pid] == group && !(parent[pid] in own && program[pid] ~ /^(ps|awk)$/)) member[pid] = 1
      do {
        grew = 0
        for (pid in parent) if (!(pid in member) && (parent[pid] in member)) grew = member[pid] = 1
      } while (grew)
      for (pid in member) if (pid in parent) printf "%s ", pid
    }'
}

# Brings \`lived\` up to date. SECONDS leaps when the clock is set or the job is suspended, and neither uses up its time.
lived=0
looked=$SECONDS
count_time() {
  local step=$((SECONDS - looked))
  looked=$((looked + step))
  if [ $step -lt 0 ] || [ $step -gt 2 ]; then step=1; fi
  lived=$((lived + step))
}

finish() {
  trap '' TERM INT HUP ALRM
  count_time
  local left=$(family) kill_at=$((lived + ${KILL_DELAY_SECONDS})) round=0
  # The group is asked first: managers stop their own workers, and tell the coordinator why.
  kill -TERM -- -$$ 2>/dev/null
  kill -CONT -- -$$ 2>/dev/null
  while [ -n "$left" ] && [ $lived -lt $((kill_at + ${KILL_DELAY_SECONDS})) ]; do
    if [ $((round += 1)) -eq 10 ]; then kill -TERM $left 2>/dev/null; fi
    if [ $lived -ge $kill_at ]; then kill -KILL $left 2>/dev/null; fi
    sleep 0.05
    left=$(family $left)
    count_time
  done
  { echo "$*" >"$record.end"; rm -f "$record.alive" "$record.cancel"; } 2>/dev/null
  exit 0
}

# Reading a pipe that only the supervisor holds is a sleep that ends as soon as the supervisor does.
watch() {
  local beat=0 before now
  while :; do
    if [ $lived -ge $beat ]; then
      beat=$((lived + 10))
      now=$(date +%s)
      { echo "$now $tag" >"$record.alive"; } 2>/dev/null
    fi
    before=$SECONDS
    read -r -t 1
    count_time
    if [ $SECONDS -eq $before ] && ! ps -o stat= -p $$ | grep -qv Z; then finish failed; fi
    if [ -e "$record.cancel" ]; then kill -TERM $$; fi
    if [ "$walltime" -gt 0 ] && [ $lived -gt "$walltime" ]; then kill -ALRM $$; fi
  done
}

trap 'finish cancelled' TERM INT HUP
trap 'finish walltime' ALRM
trap '' USR1 USR2 # a scheduler's warning to the job that this one runs in
exec 9> >(watch)
"$BASH" "$2" 9>&- &
wait $!
code=$?
if [ $code -eq 0 ]; then finish completed 0; else finish failed $code; fi
`;

/** Reads `job-PID.end`. It gives nothing for a record that is still being written. */
export function parseEnd(record: string): JobStatus | undefined {
  const [, end, code] = /^(completed|failed|cancelled|walltime)(?: (\d+))?\n$/.exec(record) ?? [];
  if (end === undefined) return undefined;
  return { type: "gone", end: end as JobEnd, ...(code === undefined ? {} : { exitCode: Number(code) }) };
}
