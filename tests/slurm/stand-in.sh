#!/bin/bash
# Stands in for sbatch, squeue, scancel, srun, sinfo, sacct and scontrol, for situations that a real Slurm cannot be put in.
# Jobs really run, on this machine. A file in hooks/ named after a command runs first, and may answer in its place.
# Hooks are written by the tests, and only they give `record` an argument.
# shellcheck disable=SC1090,SC2119,SC2120
slurm=${0%/bin/*}
command=${0##*/}
args=("$@")
echo "$command $*" >>"$slurm/calls"

flag() { for arg in "${args[@]}"; do [[ $arg != "--$1="* ]] || echo "${arg#*=}"; done; }
directive() { sed -n "s/^#SBATCH --$1=//p" "${args[-1]}"; }

# record [CLUSTER]: queues a job, whose number is then $id. A job is one line: number, state, wait status, name, cluster.
record() {
  id=$(grep -c ^sbatch "$slurm/calls")
  name=$(directive job-name)
  job_cluster=${1-}
  note PENDING 0
}
note() { echo "$id $1 $2 $name $job_cluster" >"$slurm/jobs/.$id" && mv "$slurm/jobs/.$id" "$slurm/jobs/$id"; }

start() {
  note RUNNING 0
  (
    set -m
    SLURM_JOB_ID=$id "${args[-1]}" &
    echo $! >"$slurm/pids/$id"
    wait $!
    status=$?
    if grep -q RUNNING "$slurm/jobs/$id"; then
      if ((status)); then note FAILED $((status << 8)); else note COMPLETED 0; fi
    fi
  ) </dev/null &>"$(directive output)" &
  until [[ -s $slurm/pids/$id ]]; do sleep 0.01; done
}

# Only the jobs of the cluster that is named are seen.
visible() { cat "$slurm"/jobs/* 2>/dev/null | awk -v cluster="$(flag clusters)" '$5 == cluster'; }

[[ ! -e $slurm/hooks/$command ]] || source "$slurm/hooks/$command"

case $command in
sbatch) record && start && echo "$id" ;;
srun)
  while [[ $1 == --* ]]; do shift; done
  exec "$@"
  ;;
squeue)
  name=$(flag name) wanted=$(flag jobs)
  if [[ $name ]]; then visible | awk -v name="$name" '$4 == name { print $1 "|" name }'; exit; fi
  rows=$(visible | awk -v wanted=",$wanted," 'wanted == ",," || index(wanted, "," $1 ",") { print $1 "|" $2 "|" $3 "|None" }')
  if [[ ! $rows && $wanted && $wanted != *,* ]]; then echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1; fi
  echo "$rows"
  ;;
scancel)
  visible | while read -r id state _ name job_cluster; do
    [[ " $* " == *" $id "* && $state =~ PENDING|RUNNING ]] || continue
    note CANCELLED 0
    [[ $state == PENDING ]] || kill -TERM -- "-$(<"$slurm/pids/$id")" 2>/dev/null
  done
  exit 0
  ;;
sinfo) echo "debug*|64|2:32:1|128000|(null)|infinite|NO|(null)" ;;
esac
