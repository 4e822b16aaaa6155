/*
 * The program of a warm shell. It must also suit the bash 3.2 of macOS.
 *
 * It reads fields that each end in NUL, and begin with a letter that says what they are. Values are only ever assigned,
 * so none is read as code. Only the init, a script and the redirections are code.
 *
 *   These set something:                        These run something, and are answered with "STATUS PID":
 *   g  a variable for every later task          i  the init, once and first. The pid is the launcher's
 *   t  the script or program of later tasks     s  the script
 *   w  the redirections of later tasks          l  the program
 *   e  a variable for the next task             S, L  the same, with no subshell if that can be. The pid is then 0
 *   a  an argument                              p  the program, which is a path and has only arguments. The pid is 0
 *   d  the folder                               n  the same, for any other name. The pid may be 0
 *   o  the stdout file, and r the stderr file   b  this many of the fields that follow, as a batch
 *                                               c  nothing, but prepares for batches. The status says if they can be
 *                                               x  the arguments, in the launcher's place for good
 *
 * If a folder that `d`, `o` or `r` needs is missing, nothing is run, and the status is `LACKS_FOLDER`.
 *
 * Its descriptors move out of the way of users' scripts: requests from 3 to 30, answers from 4 to 29, and the tasks'
 * errors from 2 to 31. Higher numbers would not survive an init that lowers `ulimit -n`. The shell's own errors, such
 * as "Killed", are dropped. Its first answer is unasked, and has its own pid.
 */

export const LACKS_FOLDER = -1;
/** The status of a batch whose every command either has its divider or was not started. */
export const ALL_DIVIDED = -2;
/** The status of a command that `spawner.py` has left for a shell to run. */
export const DECLINED = -3;

const CLEAR = "__by_args=(); __by_env=(); __by_cwd= __by_lacks=";

/** A variable is unset before it is exported, because bash evaluates what is assigned to an integer or an array. */
const PREPARE = `
  [[ ! $__by_streams ]] || eval "exec $__by_streams" || exit;
  [[ ! $__by_cwd ]] || builtin cd -- "$__by_cwd" || exit;
  for __by_entry in "\${__by_env[@]}"; do unset -v "\${__by_entry%%=*}" && export "$__by_entry" || exit; done`;

/**
 * A scheduler's warning may reach every process. Tasks could not trap it if they inherited it as ignored, so it is
 * ignored only around `wait`, which a trap would interrupt. What the init has chosen to ignore is left alone.
 */
const WARNINGS = '${__by_usr1:+"USR1"} ${__by_usr2:+"USR2"}';
const SURVIVE_WARNINGS = `builtin trap : ${WARNINGS}`;
const CHOOSE_WARNINGS = `
  __by_traps=$(builtin trap);
  __by_usr1=1; [[ $__by_traps != *"'' SIGUSR1"* ]] || __by_usr1=;
  __by_usr2=1; [[ $__by_traps != *"'' SIGUSR2"* ]] || __by_usr2=`;

/** Its text is kept short, since bash copies all of it into the job table for each task. */
const RUN_IN_SUBSHELL = `
  (
    builtin hash -r;
    __by_field=$REPLY; unset REPLY __by_batch;
    [[ ! $__by_env$__by_cwd$__by_streams ]] || __by_prepare;
    [[ $__by_field == [sS] ]] || exec -- "$__by_text" "\${__by_args[@]}";
    [[ ! $__by_args ]] || __by_exec_program;
    set +m -euo pipefail;
    eval "$__by_text"
  ) 2>&31 29>&- 30<&- 31>&- &
  builtin trap '' ${WARNINGS};
  wait "$!";
  __by_answer="$? $!";
  ${SURVIVE_WARNINGS}`;

/** Quicker than a subshell, whose every step copies a page of memory. */
const RUN_DIRECTLY = `
  "$__by_text" "\${__by_args[@]}" 2>&31 29>&- 30<&- 31>&-;
  __by_answer="$? 0";
  __by_args=()`;

/** A builtin or a function would run in the warm shell itself. `hash` remembers neither. */
function isOnPath(name: string): string {
  return `builtin hash -r && builtin hash -- "${name}" && builtin hash -t -- "${name}" >/dev/null`;
}

function isProgram(name: string): string {
  return `case ${name} in */*) [[ -f ${name} && -x ${name} ]];; *) ${isOnPath(name)};; esac`;
}

/**
 * Runs the command `$2`, whose name is `$1`, or fails and has run nothing. A local variable is a new one, whatever
 * the init has declared.
 */
const TRY_DIRECTLY = `
  [[ $__by_plain ]] && { [[ ! $__by_env ]] || builtin local -x "\${__by_env[@]}"; } && ${isProgram("$1")} || return;
  builtin eval "2>&31 $__by_streams 29>&- 30<&- 31>&- $2";
  __by_answer="$? 0";
  return 0`;

/**
 * With these options, a command could do more in the warm shell than name a program and its arguments. And an exported
 * SHELLOPTS would give a bash script the warm shell's options, in place of a task's `-eu`.
 */
const CHOOSE_PLAIN = `
  __by_plain=1;
  ! builtin compgen -e SHELLOPTS >/dev/null || __by_plain=;
  for __by_entry in expand_aliases failglob localvar_inherit nocasematch; do
    ! builtin shopt -q "$__by_entry" || __by_plain=;
  done`;

const RUN_TASK = `
  if [[ $__by_lacks ]]; then __by_answer="${LACKS_FOLDER} 0";
  else
    case $REPLY in
    S) __by_try_directly "$__by_args" "$__by_text";;
    L) __by_try_directly "$__by_text" '"$__by_text" "\${__by_args[@]}"';;
    *) builtin false;;
    esac || { ${RUN_IN_SUBSHELL}; };
  fi;
  ${CLEAR}`;

/**
 * A script that is one command comes with that command's name as its argument. If that is a program, it takes the
 * subshell's place, as under `bash -c`: a warning to every process would end the subshell, whatever the program traps.
 */
const EXEC_PROGRAM = `
  ! builtin alias -- "$__by_args" >/dev/null 2>&1 || return 0;
  ${isProgram("$__by_args")} 2>/dev/null && __by_text="exec $__by_text"`;

/** Into REPLY, which IFS does not trim. Setting IFS for each read would make bash rebuild its environment each time. */
const READ_FIELD = "read -r -d '' -u 30";

/** It runs before the launcher is forked, so that what it does to `$$`, such as `renice`, reaches the tasks. */
const RUN_INIT = `
  TMOUT= ${READ_FIELD} || exit;
  __by_home=$PWD;
  set -eo pipefail;
  eval "\${REPLY:1}" </dev/null 2>&31 29>&- 30<&-;
  set +aeuxvC; trap - ERR DEBUG RETURN;
  builtin cd -- "$__by_home"`;

/** The branches of a `case` on a field. Those that run a task leave its `__by_answer`. */
const TASK_FIELDS = `
  p) ${RUN_DIRECTLY};;
  a*) __by_args[\${#__by_args[@]}]=\${REPLY:1}; continue;;
  g*) export "\${REPLY:1}"; continue;;
  e*) __by_env[\${#__by_env[@]}]=\${REPLY:1}; continue;;
  o*) __by_out=\${REPLY:1}; [[ -d \${__by_out%/*}/ ]] || __by_lacks=1; continue;;
  [lLsS]) ${RUN_TASK};;
  n) if ${isOnPath("$__by_text")}; then ${RUN_DIRECTLY}; else ${RUN_IN_SUBSHELL}; ${CLEAR}; fi;;
  t*) __by_text=\${REPLY:1}; continue;;
  w*) __by_streams=\${REPLY:1}; continue;;
  d*) __by_cwd=\${REPLY:1}; [[ -d $__by_cwd ]] || __by_lacks=1; continue;;
  r*) __by_err=\${REPLY:1}; [[ -d \${__by_err%/*}/ ]] || __by_lacks=1; continue;;`;

/** A task may leave its streams non-blocking, which the manager is not there to undo within a batch. */
const OPEN_ANEW = ">/proc/self/fd/1 31>/proc/self/fd/31";

/**
 * Its arguments are half of the divider, so that `set` in a script cannot print it, the list of orphans, and the two
 * pipes that the manager reads, which an init may have turned the streams away from.
 */
const PREPARE_FOR_BATCHES = `
  [[ $BASH_VERSINFO -ge 5 && $EPOCHREALTIME ]] &&
  [[ /proc/self/fd/1 -ef \${__by_args[2]} && /proc/self/fd/31 -ef \${__by_args[3]} ]] &&
  builtin true ${OPEN_ANEW} &&
  __by_half=\${__by_args[0]} __by_orphans=\${__by_args[1]};
  __by_answer="$? 0";
  ${CLEAR}`;

/** The list is read after every command, which for a longer one would cost more than batches save. */
export const MOST_ORPHAN_CHARACTERS = 768;
const READ_ORPHANS = 'read -r <"$__by_orphans"';
const DIVIDER = "$__by_half$__by_half";
/** Any further request, even an empty field, stops a batch. */
const IS_STOPPED = "read -t 0 -u 30";

/**
 * Its argument is its deadline in microseconds, which holds even if the manager has stalled. A command that succeeds in
 * time, and leaves the list of orphans as it was, gets a divider in both streams. Any other ends the batch, and is
 * answered for as if it had come alone. A list is never empty while its owner lives.
 */
const RUN_BATCH = `
  builtin mapfile -d '' -n "\${REPLY:1}" -u 30 __by_batch;
  __by_until=\${__by_args:0:10}\${EPOCHREALTIME:10:1}\${__by_args:10};
  __by_args=();
  REPLY=; ${READ_ORPHANS};
  [[ $REPLY && \${#REPLY} -le ${MOST_ORPHAN_CHARACTERS} ]] || REPLY=unfit;
  __by_before=$REPLY __by_began=$EPOCHREALTIME;
  for REPLY in "\${__by_batch[@]}"; do
    case $REPLY in ${TASK_FIELDS} esac;
    ${READ_ORPHANS};
    [[ $__by_answer == 0* && $REPLY == "$__by_before" && $EPOCHREALTIME < $__by_until ]] &&
    exec ${OPEN_ANEW} &&
    builtin echo "${DIVIDER}" >&31 && builtin echo "${DIVIDER}$__by_began $EPOCHREALTIME" || break;
    __by_answer="${ALL_DIVIDED} 0" __by_began=$EPOCHREALTIME;
    ! ${IS_STOPPED} || break;
  done;
  __by_batch=()`;

/**
 * `set -m` gives each task a process group. Bash 3.2 has no BASHPID, so a child is asked for its parent's. With TMOUT,
 * a read would give up on an idle worker. REPLY is unset in case it was exported.
 */
const LAUNCHER = `
  ${SURVIVE_WARNINGS};
  builtin echo "0 $(exec /bin/sh -c 'echo $PPID')" >&29;
  set -m;
  unset TMOUT REPLY __by_half;
  __by_prepare() { ${PREPARE}; };
  __by_exec_program() { ${EXEC_PROGRAM}; };
  __by_try_directly() { ${TRY_DIRECTLY}; };
  ${CHOOSE_PLAIN};
  ${CLEAR};
  while ${READ_FIELD}; do
    case $REPLY in
    ${TASK_FIELDS}
    b*) ${RUN_BATCH};;
    c) ${PREPARE_FOR_BATCHES};;
    x) exec "\${__by_args[@]}";;
    *) continue;;
    esac;
    builtin echo "$__by_answer" >&29;
    [[ ! $__by_half ]] || exec ${OPEN_ANEW};
  done`;

const REPEAT_ENDING = `
  __by_status=$?;
  case $__by_status in 137) kill -KILL $$;; 143) kill -TERM $$;; esac;
  exit $__by_status`;

/** Runs its arguments. It is the `$PPID` of the warm shell and its subshells, which would otherwise be the manager. */
export const PARENT: string = `set +eux; trap : USR1 USR2; exec 5>&2 2>/dev/null; "$@" 2>&5 5>&-; ${REPEAT_ENDING}`;

/**
 * The launcher is a subshell, because only there does a bash with `set -m` go on waiting for a task that is paused,
 * and outlive one that dies of SIGINT. Its parent repeats its SIGKILL or SIGTERM, which tell of the kernel or a
 * scheduler. It is all one line, so that the line numbers in errors are those of the user's script.
 */
export const DRIVER: string = `
  set +euC; exec 29>&4 30<&3 3<&- 4>&- 31>&2 2>/dev/null;
  trap : USR1 USR2;
  builtin echo "0 $$" >&29;
  ${RUN_INIT};
  ${CHOOSE_WARNINGS};
  (${LAUNCHER});
  ${REPEAT_ENDING}`
  .replace(/\s*\n\s*/g, " ")
  .trim();
