import { fillTemplate } from "../config/template.js";
import { slotCpus } from "../resources/slot-environment.js";
import { shellQuote } from "../shell-quote.js";
import type { MpiOptions, TemplateName } from "./options.js";
import { ranksByHost } from "./ranks.js";
import { explicitResourceFile, resourceSets } from "./resource-sets.js";
import type { Launch, MpiScheduler, Rank } from "./scheduler-mpi.js";

/** The launchers here are also told of every scheduler, whose variables they must keep from crossing nodes. */
type MpiLauncher = (
  ranks: readonly Rank[],
  args: readonly string[],
  hosts: string,
  schedulers: readonly MpiScheduler[],
) => Launch;

export const HOSTFILE = '"$BLOCKYARD_HOSTFILE"';
/** For where only the host file has the scheduler's spelling. */
const HOSTS_IN_FILE = `$(awk '!seen[$0]++ { printf "%s%s", (NR > 1 ? "," : ""), $0 }' ${HOSTFILE})`;

// Shell patterns for what `mpiexec --version` prints.
export const OPEN_MPI = '*"Open MPI"* | *OpenRTE*';
export const HYDRA = "*HYDRA* | *Intel*";
const PALS = '*"mpiexec version"*';

/** `own` is of the scheduler whose job this is. */
export function launchOf(
  ranks: readonly Rank[],
  options: MpiOptions,
  own: NonNullable<MpiScheduler["mpi"]>,
  schedulers: readonly MpiScheduler[],
): Launch {
  const hosts = own.respellHosts ? HOSTS_IN_FILE : shellQuote([...ranksByHost(ranks).keys()].join(","));
  if (options.template !== undefined) return fromTemplate(ranks, options.template, hosts, schedulers);
  const launchers: Record<string, MpiLauncher> = { openmpi, mpich, pals, jsrun };
  for (const { mpi } of schedulers) if (mpi?.launcher) launchers[mpi.launcher.name] = mpi.launcher.launch;
  const chosen = launchers[options.launcher ?? own.launcher?.name ?? ""] ?? mpiexec;
  return chosen(ranks, options.args ?? [], hosts, schedulers);
}

/** Hydra would give every rank the first node's name, in place of the one that the scheduler sets on the rank's own. */
function forgetNode(schedulers: readonly MpiScheduler[]): string[] {
  return schedulers.flatMap(({ nodeNameVariable }) => (nodeNameVariable ? `unset ${nodeNameVariable}` : []));
}

function keptOnNode(schedulers: readonly MpiScheduler[]): string {
  return [...schedulers.flatMap(({ mpi }) => mpi?.variables ?? []), "OMPI_* | PMIX_* | HOSTNAME | PWD | _"].join(" | ");
}

/** The line that becomes the launcher. `words` are shell text, and `args` the user's. */
export function execLine(words: readonly (string | number)[], args: readonly string[]): string {
  return ["exec", ...words, ...args.map(shellQuote), '"$@"'].join(" ");
}

const openmpi: MpiLauncher = (ranks, args, _hosts, schedulers) => ({
  lines: [
    // Unlike the others, it passes to other nodes only the variables that it is told to.
    "_pass=()",
    "for _name in $(compgen -e); do",
    `  case $_name in ${keptOnNode(schedulers)}) ;; *) _pass+=(-x "$_name") ;; esac`,
    "done",
    // It takes the manager's step, or one line of the scheduler's node file, for one slot per node.
    execLine(
      ["mpiexec -n", ranks.length, "--hostfile", HOSTFILE, '--map-by seq --oversubscribe --bind-to none "${_pass[@]}"'],
      args,
    ),
  ],
});

/** Hydra, which Intel MPI and MVAPICH also use. */
const mpich: MpiLauncher = (ranks, args, _hosts, schedulers) => ({
  lines: [...forgetNode(schedulers), execLine(["mpiexec -n", ranks.length, "-machinefile", HOSTFILE], args)],
});

const pals: MpiLauncher = (ranks, args, hostList) => {
  const byHost = ranksByHost(ranks);
  const hosts = [...byHost.keys()];
  const counts = [...byHost.values()];
  const most = Math.max(...counts);
  const words = ["mpiexec -n", ranks.length, "--hosts", hostList];
  if (counts.slice(0, -1).every((count) => count === most)) {
    return { lines: [execLine([...words, "--ppn", most, "--cpu-bind none"], args)] };
  }
  // --ppn fills each host before the next, so any other spread has to be spelt out.
  const rows = ranks.map(({ node, slot }, rank) => `${rank} ${hosts.indexOf(node.hostname)} ${slotCpus(node, slot)}\n`);
  return {
    lines: [execLine([...words, '--rankfile "$BLOCKYARD_RANKFILE"'], args)],
    files: { BLOCKYARD_RANKFILE: rows.join("") },
  };
};

const jsrun: MpiLauncher = (ranks, args) => ({
  lines: [execLine(['jsrun --erf_input "$BLOCKYARD_RANKFILE"'], args)],
  files: { BLOCKYARD_RANKFILE: explicitResourceFile(resourceSets(ranks)) },
});

/** Which MPI is meant is known only on the node, once `workerInit` and the task's `init` have loaded it. */
const mpiexec: MpiLauncher = (...given) => {
  const flavours: [pattern: string, launch: Launch][] = [
    [OPEN_MPI, openmpi(...given)],
    [HYDRA, mpich(...given)],
    [PALS, pals(...given)],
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

function fromTemplate(
  ranks: readonly Rank[],
  template: string,
  hosts: string,
  schedulers: readonly MpiScheduler[],
): Launch {
  const byHost = ranksByHost(ranks);
  const values: Record<TemplateName, string | number> = {
    processes: ranks.length,
    nodes: byHost.size,
    processes_per_node: Math.max(...byHost.values()),
    threads: ranks[0]?.slot.cores.length ?? 1,
    hosts,
    hostfile: HOSTFILE,
  };
  return { lines: [...forgetNode(schedulers), fillTemplate(template, { ...values, command: '"$@"' })] };
}
