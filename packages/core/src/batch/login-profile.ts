// `module` and `conda` are defined by login files, so `worker_init` needs a login shell. These lines contain its harm.

import type { BlockJob } from "../providers/provider.js";
import { shellQuote } from "../shell-quote.js";

/** Lists of folders, to the front of which an environment or a module adds its own. */
const SEARCH_PATHS = [
  ...["PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"],
  ...["PYTHONPATH", "PERL5LIB", "R_LIBS", "CLASSPATH", "NODE_PATH"],
].join(" | ");
/** These say which environment is active, and must agree with the search paths. */
const HOMES = "VIRTUAL_ENV | PYTHONHOME | R_LIBS_USER | JAVA_HOME | GEM_HOME";

/** This file holds something for as long as the job is in the login profile. */
export function profileMarkOf(logPath: string): string {
  return `${logPath}.profile`;
}

export const PROFILE_DID_NOT_RETURN =
  "The job did not get past the login profile (/etc/profile, ~/.bash_profile, ~/.profile and what they source), " +
  "which is read for worker_init. Put any `exit`, prompt or `exec` of another shell there under: if [[ $- == *i* ]]";

/** Runs the script again as a login shell, after which the environment that the job came with is in force again. */
export function loginLines({ logPath }: Pick<BlockJob, "logPath">): string[] {
  const toMark = `2>/dev/null >|${shellQuote(profileMarkOf(logPath))}`;
  return [
    "# worker_init needs a login shell, whose profile must not displace the environment that is active.",
    "if [[ ! ${BLOCKYARD_OUTER_PATH+set} ]]; then",
    "  for by_name in PATH $(compgen -e); do",
    "    case $by_name in",
    `    ${SEARCH_PATHS} | ${HOMES}) ;;`,
    "    CONDA_*) [[ ${CONDA_PREFIX-} ]] || continue ;;",
    '    *) [[ ${CONDA_PREFIX-} && ${!by_name-} == "$CONDA_PREFIX"/* ]] || continue ;;',
    "    esac",
    '    export "BLOCKYARD_OUTER_$by_name=${!by_name}"',
    "  done",
    `  echo reading ${toMark}`,
    '  exec "$BASH" -l "$0"',
    "fi",
    "set +eu",
    `true ${toMark}`,
    ...RESTORE,
  ];
}

// The order is: what stood before the system's folders, then the profile's list, then whatever that has dropped.
const RESTORE = [
  "blockyard_restore() {",
  "  local IFS=: name=${1#BLOCKYARD_OUTER_} value=${!1} folder passed= front=",
  "  case $name in",
  `  ${SEARCH_PATHS})`,
  '    [[ ${!name} != "$value" ]] || return 0',
  "    for folder in $value; do",
  "      passed+=:$folder",
  "      case $folder in /usr/bin | /bin) break ;; /usr/local/bin | /usr/local/sbin | /usr/sbin | /sbin) ;; *) front=$passed ;; esac",
  "    done",
  "    passed=$front:${!name}:$value value=",
  '    for folder in $passed; do [[ ! $folder || $value: == *":$folder:"* ]] || value+=:$folder; done',
  "    value=${value#:} ;;",
  "  esac",
  '  export "$name=$value"',
  "}",
  // Python puts these before an environment's own packages, so the profile gets no say in them.
  "[[ ! ${BLOCKYARD_OUTER_VIRTUAL_ENV-}${BLOCKYARD_OUTER_CONDA_PREFIX-} ]] || unset PYTHONPATH PYTHONHOME",
  "set -f",
  'for by_name in "${!BLOCKYARD_OUTER_@}"; do blockyard_restore "$by_name"; unset "$by_name"; done',
  "set +f",
];
