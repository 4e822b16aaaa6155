/**
 * The program of a warm shell. It must also suit the bash 3.2 of macOS.
 *
 * It is given a socket as descriptor 3, on which it reads fields that each end in NUL and begin with a letter that
 * says what they are. Values are only ever assigned, so none is read as code.
 *
 *   i init   g variable for every later task   e variable for the next task   a argument
 *   d folder   o stdout file   r stderr file
 *   s run this script   l run the arguments   x the same, where there is nothing else to set
 *
 * It answers `i`, `s`, `l` and `x` with "STATUS PID". The pid is its own for `i`, the task's for `s` and `l`, and
 * may be 0 for `x`.
 *
 * - `set -m` gives each task a process group. The loop runs in a subshell, because only there does a bash with that
 *   option go on waiting for a task that is paused, and outlive one that dies of SIGINT.
 * - `x` starts a program with no subshell, which is about a sixth quicker. `hash` tells a program from a builtin or a
 *   function, either of which would run in the warm shell itself.
 * - A variable is unset before it is exported, because bash evaluates what is assigned to an integer or an array.
 * - The shell's own errors, such as "Killed", are dropped. Descriptor 97 keeps the real stream for the tasks.
 * - It is all one line, so that the line numbers in errors are those of the user's script.
 */
export const DRIVER: string = `
set +euC; exec 96<&3 3<&- 97>&2 2>/dev/null;
(
  __by_pid=$(exec /bin/sh -c 'echo $PPID');
  __by_args=(); __by_env=(); __by_cwd=; __by_out=; __by_err=;
  __by_is_program() {
    builtin hash -r; builtin hash -- "$1" && builtin hash -t -- "$1" >/dev/null;
  };
  __by_prepare() {
    if [[ $__by_out && $__by_out == "$__by_err" ]]; then exec >"$__by_out" 2>&1 || exit; else
      [[ ! $__by_out ]] || exec >"$__by_out" || exit;
      [[ ! $__by_err ]] || exec 2>"$__by_err" || exit;
    fi;
    [[ ! $__by_cwd ]] || builtin cd -- "$__by_cwd" || exit;
    for __by_entry in "\${__by_env[@]}"; do unset -v "\${__by_entry%%=*}" && export "$__by_entry" || exit; done;
  };
  while TMOUT= IFS= read -r -d '' -u 96 __by_field; do
    case $__by_field in
    a*) __by_args[\${#__by_args[@]}]=\${__by_field:1};;
    [xls]*)
      if [[ $__by_field == x ]] && { [[ $__by_args == /* || $__by_args == ./* ]] || __by_is_program "$__by_args"; }; then
        "\${__by_args[@]}" 2>&97 96<&- 97>&-;
        builtin echo "$? 0" >&96;
      else
        (
          exec 2>&97 96<&- 97>&-;
          builtin hash -r;
          [[ ! $__by_env$__by_cwd$__by_out$__by_err ]] || __by_prepare;
          [[ $__by_field == s* ]] || exec -- "\${__by_args[@]}";
          set +m -euo pipefail;
          eval "\${__by_field:1}"
        ) &
        wait $!;
        builtin echo "$? $!" >&96;
        __by_env=(); __by_cwd=; __by_out=; __by_err=;
      fi;
      __by_args=();;
    e*) __by_env[\${#__by_env[@]}]=\${__by_field:1};;
    g*) export "\${__by_field:1}";;
    d*) __by_cwd=\${__by_field:1};;
    o*) __by_out=\${__by_field:1};;
    r*) __by_err=\${__by_field:1};;
    i*)
      __by_home=$PWD;
      set -eo pipefail;
      eval "\${__by_field:1}" 2>&97 96<&-;
      set +aeuxvC -m; trap - ERR DEBUG;
      builtin cd -- "$__by_home";
      builtin echo "0 $__by_pid" >&96;;
    esac;
  done
);
__by_status=$?;
((__by_status <= 128)) || kill -n $((__by_status - 128)) $$;
exit $__by_status`
  .replace(/\s*\n\s*/g, " ")
  .trim();
