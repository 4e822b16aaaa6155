import type { MpiScheduler } from "@blockyard/core/providers";

// PBS starts a process only on a host that is spelt as in its node file, which may add a domain or leave one out.
const RESPELL_HOSTS = `if [[ -r \${PBS_NODEFILE-} ]]; then
  BLOCKYARD_NAME=$(awk '
    { short = $1; sub(/[.].*/, "", short) }
    FILENAME == ARGV[1] { listed[$1]; if (!(short in spelt)) spelt[short] = $1; next }
    { print (($1 in listed) || !(short in spelt) ? $1 : spelt[short]) }' "$PBS_NODEFILE" "$BLOCKYARD_HOSTFILE")
  echo "$BLOCKYARD_NAME" >"$BLOCKYARD_HOSTFILE"
  unset BLOCKYARD_NAME
fi
`;

export const mpi: MpiScheduler["mpi"] = { variables: "PBS_*", respellHosts: RESPELL_HOSTS };
