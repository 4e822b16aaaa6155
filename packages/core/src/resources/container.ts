import { posix } from "node:path";
import { THREAD_VARIABLES } from "./threads.js";

/**
 * Gives Apptainer and Singularity the variables named in `$1`, and becomes the rest of its arguments.
 *
 * Both read values as shell text unless NO_EVAL is set, which is all or nothing. So it is set unless the site has a
 * value that needs expanding, such as `/x:$LD_LIBRARY_PATH`, and then our own values are escaped instead. An image's
 * run script, which would expand the command's words, is told of NO_EVAL either way.
 */
const PASS_VARIABLES = `set +eu; __by_names=" $1 "; shift; __by_escape=
for __by_name in \${!APPTAINERENV_*} \${!SINGULARITYENV_*}; do
  [[ $__by_names == *" $__by_name "* || $__by_names == *" \${__by_name#*ENV_} "* || \${!__by_name} != *['$\`']* ]] || __by_escape=1
done
for __by_word in "$@"; do case $__by_word in --no-eval | --compat | --oci) __by_escape= ;; esac; done
case $APPTAINER_NO_EVAL$SINGULARITY_NO_EVAL$APPTAINER_COMPAT$SINGULARITY_COMPAT in *[1tT]*) __by_escape= ;; esac
if [[ $__by_escape ]]; then export {APPTAINER,SINGULARITY}ENV_SINGULARITY_NO_EVAL=1; else export {APPTAINER,SINGULARITY}_NO_EVAL=1; fi
__by_slash='\\'
for __by_name in $__by_names; do
  [[ \${!__by_name+set} ]] || continue
  __by_value=\${!__by_name}
  if [[ $__by_escape ]]; then
    __by_rest=$__by_value __by_value=
    while __by_plain=\${__by_rest%%["$__by_slash"'$\`']*}; [[ $__by_plain != "$__by_rest" ]]; do
      __by_value+=$__by_plain$__by_slash\${__by_rest:\${#__by_plain}:1} __by_rest=\${__by_rest:\${#__by_plain}+1}
    done
    __by_value+=$__by_rest
  fi
  case $__by_name in
  APPTAINERENV_* | SINGULARITYENV_*) export "$__by_name=$__by_value" ;;
  *) for __by_word in {APPTAINER,SINGULARITY}ENV_$__by_name; do [[ $__by_names == *" $__by_word "* ]] || export "$__by_word=$__by_value"; done ;;
  esac
done
exec -- "$@"`;

/**
 * A wrapper's words, such that the named variables and the thread counts get into a container even if that starts with
 * a clean environment. Their values are read only as the task starts, since its `init` may have changed them.
 */
export function passingVariables(wrapper: readonly string[], variables: readonly string[]): string[] {
  if (wrapper.length === 0) return [];
  const names = [...new Set([...THREAD_VARIABLES, ...variables])];
  const run = wrapper.indexOf("run");
  if (run > 0 && wrapper.slice(0, run).some((word) => /^(docker|podman|podman-hpc)$/.test(posix.basename(word)))) {
    // With no value after it, a name stands for the variable's value outside.
    return wrapper.toSpliced(run + 1, 0, ...names.flatMap((name) => ["--env", name]));
  }
  // Any other wrapper may be a script that calls Apptainer or Singularity.
  return ["bash", "-c", PASS_VARIABLES, "bash", names.join(" "), ...wrapper];
}
