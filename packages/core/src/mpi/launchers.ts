import { fillTemplate } from "../config/template.js";
import { slotCpus } from "../resources/slot-environment.js";
import { WHOLE } from "../resources/types.js";
import { shellQuote } from "../shell-quote.js";
import type { MpiOptions, TemplateName } from "./options.js";
import { ranksByHost } from "./ranks.js";
import { explicitResourceFile, resourceSets } from "./resource-sets.js";
import type { Rank } from "./scheduler-mpi.js";

/**
 * Lines of bash that start `"$@"` once per rank, and the files that they name. Their variables start with an underscore,
 * since a task's parameters are in the environment too.
 */
interface Launch {
  readonly lines: readonly string[];
  readonly files?: Readonly<Record<string, string>>;
}

/** `hosts` is a word of shell text for the nodes, separated by commas. */
type Launcher = (ranks: readonly Rank[], args: readonly string[], hosts: string) => Launch;

const HOSTFILE = '"$BLOCKYARD_HOSTFILE"';
/** Under PBS, only the host file has the scheduler's spelling. */
const HOSTS_IN_FILE = `$(awk '!seen[$0]++ { printf "%s%s", (NR > 1 ? "," : ""), $0 }' ${HOSTFILE})`;
/** Hydra would give every rank the first node's, in place of the one that Slurm sets on the rank's own. */
const FORGET_NODE = "unset SLURMD_NODENAME";

// Shell patterns for what `mpiexec --version` prints.
const OPEN_MPI = '*"Open MPI"* | *OpenRTE*';
const HYDRA = "*HYDRA* | *Intel*";
const PALS = '*"mpiexec version"*';

export function launchOf(ranks: readonly Rank[], options: MpiOptions, scheduler: string | undefined): Launch {
  const hosts = scheduler === "pbs" ? HOSTS_IN_FILE : shellQuote([...ranksByHost(ranks).keys()].join(","));
  if (options.template !== undefined) return fromTemplate(ranks, options.template, hosts);
  const chosen = options.launcher ?? (scheduler === "slurm" ? "srun" : "mpiexec");
  return { srun, openmpi, mpich, pals, jsrun, mpiexec }[chosen](ranks, options.args ?? [], hosts);
}

function exec(words: readonly (string | number)[], args: readonly string[]): string {
  return ["exec", ...words, ...args.map(shellQuote), '"$@"'].join(" ");
}

// The user's choice stands, and then the site's. But most sites leave MpiDefault at none, under which Open MPI aborts
// and MPICH runs each rank as a world of one.
const CHOOSE_PLUGIN = [
  "_site_has_default() { [[ $(scontrol show config 2>/dev/null) =~ MpiDefault\\ *=\\ *([a-z][a-z0-9_]*) && ${BASH_REMATCH[1]} != none ]]; }",
  "if [[ ! ${SLURM_MPI_TYPE-} ]] && ! _site_has_default; then",
  `  case $(mpiexec --version 2>&1) in ${OPEN_MPI}) _plugin=pmix ;; ${HYDRA}) _plugin=pmi2 ;; *) _plugin= ;; esac`,
  '  if [[ $_plugin && $(srun --mpi=list 2>&1) == *"$_plugin"* ]]; then export SLURM_MPI_TYPE=$_plugin; fi',
  "fi",
];

const srun: Launcher = (ranks, args) => {
  const hosts = [...ranksByHost(ranks).keys()];
  // Only an arbitrary distribution keeps our order of ranks, and Slurm refuses --nodes beside it.
  const where =
    hosts.length === 1
      ? ["--nodes=1", ...hosts.map((host) => shellQuote(`--nodelist=${host}`))]
      : ["--distribution=arbitrary", `--nodelist=${HOSTFILE}`];
  const sharesCores = ranks.some(({ slot }) => slot.coreShares.some((shares) => shares < WHOLE));
  const words = [
    ...["srun", "--quiet", "--overlap", "--export=ALL", "--kill-on-bad-exit=1", "--cpu-bind=none"],
    ...(sharesCores ? ["--overcommit"] : []),
    ...[`--ntasks=${ranks.length}`, ...where],
  ];
  const plugin = args.some((arg) => arg.startsWith("--mpi")) ? [] : CHOOSE_PLUGIN;
  return { lines: ["unset SLURM_JOB_NUM_NODES SLURM_NNODES", ...plugin, exec(words, args)] };
};

const openmpi: Launcher = (ranks, args) => ({
  lines: [
    // Unlike the others, it passes to other nodes only the variables that it is told to.
    "_pass=()",
    "for _name in $(compgen -e); do",
    '  case $_name in SLURM* | PBS_* | OMPI_* | PMIX_* | HOSTNAME | PWD | _) ;; *) _pass+=(-x "$_name") ;; esac',
    "done",
    // It takes the manager's step, or one line of PBS_NODEFILE, for one slot per node.
    exec(
      ["mpiexec -n", ranks.length, "--hostfile", HOSTFILE, '--map-by seq --oversubscribe --bind-to none "${_pass[@]}"'],
      args,
    ),
  ],
});

/** Hydra, which Intel MPI and MVAPICH also use. */
const mpich: Launcher = (ranks, args) => ({
  lines: [FORGET_NODE, exec(["mpiexec -n", ranks.length, "-machinefile", HOSTFILE], args)],
});

const pals: Launcher = (ranks, args, hostList) => {
  const byHost = ranksByHost(ranks);
  const hosts = [...byHost.keys()];
  const counts = [...byHost.values()];
  const most = Math.max(...counts);
  const words = ["mpiexec -n", ranks.length, "--hosts", hostList];
  if (counts.slice(0, -1).every((count) => count === most)) {
    return { lines: [exec([...words, "--ppn", most, "--cpu-bind none"], args)] };
  }
  // --ppn fills each host before the next, so any other spread has to be spelt out.
  const rows = ranks.map(({ node, slot }, rank) => `${rank} ${hosts.indexOf(node.hostname)} ${slotCpus(node, slot)}\n`);
  return {
    lines: [exec([...words, '--rankfile "$BLOCKYARD_RANKFILE"'], args)],
    files: { BLOCKYARD_RANKFILE: rows.join("") },
  };
};

const jsrun: Launcher = (ranks, args) => ({
  lines: [exec(['jsrun --erf_input "$BLOCKYARD_RANKFILE"'], args)],
  files: { BLOCKYARD_RANKFILE: explicitResourceFile(resourceSets(ranks)) },
});

/** Which MPI is meant is known only on the node, once `workerInit` and the task's `init` have loaded it. */
const mpiexec: Launcher = (ranks, args, hosts) => {
  const flavours: [pattern: string, launch: Launch][] = [
    [OPEN_MPI, openmpi(ranks, args, hosts)],
    [HYDRA, mpich(ranks, args, hosts)],
    [PALS, pals(ranks, args, hosts)],
  ];
  return {
    lines: [
      "_version=$(mpiexec --version 2>&1)",
      "case $_version in",
      ...flavours.flatMap(([pattern, { lines }]) => [`${pattern})`, ...lines.map((line) => `  ${line}`), "  ;;"]),
      "esac",
      'echo "No known MPI launcher is on PATH. Load your MPI in worker_init, or set mpi.launcher or mpi.template." \\',
      '  "mpiexec --version gave: $_version" >&2',
      "exit 127",
    ],
    files: Object.assign({}, ...flavours.map(([, { files }]) => files)),
  };
};

function fromTemplate(ranks: readonly Rank[], template: string, hosts: string): Launch {
  const byHost = ranksByHost(ranks);
  const values: Record<TemplateName, string | number> = {
    processes: ranks.length,
    nodes: byHost.size,
    processes_per_node: Math.max(...byHost.values()),
    threads: ranks[0]?.slot.cores.length ?? 1,
    hosts,
    hostfile: HOSTFILE,
  };
  return { lines: [FORGET_NODE, fillTemplate(template, { ...values, command: '"$@"' })] };
}
