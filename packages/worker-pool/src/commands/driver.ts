/**
 * The program of a warm shell. It must also suit the bash 3.2 of macOS.
 *
 * It is given a socket as descriptor 3, on which it reads fields that each end in NUL and begin with a letter that says what they
 * are. Values are only ever assigned, so none is read as code. It answers `i`, `l` and `s` with "STATUS PID".
 *
 *   i init   g variable for every later task   e variable for the next task   a argument
 *   d folder   o stdout file   r stderr file   l run the arguments   s run this script
 *
 * - `set -m` gives the task a process group. It is off again by `wait`, which would otherwise return on SIGSTOP.
 * - A variable is unset before it is exported, because bash evaluates what is assigned to an integer or an array.
 * - The streams are opened anew, so that a task that makes one non-blocking does not do so for the next.
 * - The shell's own errors, such as "Killed", are dropped; descriptor 97 keeps the real stream for the tasks.
 * - It is all one line, so that the line numbers in errors are those of the user's script.
 */
export const DRIVER: string = `
set +euC; exec <&3 3<&- 97>&2 2>/dev/null;
__by_reset() { __by_env=(); __by_args=(); __by_cwd=; __by_out=/dev/fd/1; __by_err=/dev/fd/2; };
__by_reset;
while TMOUT= IFS= read -r -d '' __by_field; do
  case $__by_field in
  e*) __by_env[\${#__by_env[@]}]=\${__by_field:1};;
  a*) __by_args[\${#__by_args[@]}]=\${__by_field:1};;
  [ls]*)
    set -m;
    (
      exec 2>&97 97>&- </dev/null;
      if [[ $__by_out == "$__by_err" ]]; then exec >"$__by_out" 2>&1; else exec >"$__by_out" 2>"$__by_err"; fi || exit;
      [[ ! $__by_cwd ]] || builtin cd -- "$__by_cwd" || exit;
      for __by_entry in "\${__by_env[@]}"; do unset -v "\${__by_entry%%=*}" && export "$__by_entry" || exit; done;
      [[ $__by_field != l ]] || exec -- "\${__by_args[@]}";
      set +m -euo pipefail;
      eval "\${__by_field:1}"
    ) & set +m;
    wait $!;
    builtin echo "$? $!" >&0;
    __by_reset;;
  g*) export "\${__by_field:1}";;
  d*) __by_cwd=\${__by_field:1};;
  o*) __by_out=\${__by_field:1};;
  r*) __by_err=\${__by_field:1};;
  i*)
    __by_home=$PWD;
    set -eo pipefail;
    eval "\${__by_field:1}" </dev/null 2>&97;
    set +aeuxvC; trap - ERR DEBUG;
    builtin cd -- "$__by_home";
    builtin echo "0 0" >&0;;
  esac;
done`
  .replace(/\s*\n\s*/g, " ")
  .trim();
