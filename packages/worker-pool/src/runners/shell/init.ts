/** Loads the tool's shell function at its first `activate`, by when a `module load` may have brought the tool. */
function onActivate(tool: string, program: string, hook: string): string {
  const load = `unset -f ${tool}; eval "$("${program}" ${hook})"; ${tool} "$@"`;
  return `${tool}() { if [[ \${1-} == activate ]]; then ${load}; else command "${program}" "$@"; fi; }`;
}

const DEFINITIONS: Readonly<Record<string, string>> = {
  conda: onActivate("conda", "${CONDA_EXE:-conda}", "shell.bash hook"),
  mamba: onActivate("mamba", "mamba", "shell hook --shell bash"),
  micromamba: onActivate("micromamba", "${MAMBA_EXE:-micromamba}", "shell hook --shell bash"),
  module: '[[ ! -r ${MODULESHOME-}/init/bash ]] || source "$MODULESHOME/init/bash"',
};

/**
 * `conda` and `module` are shell functions that come from start-up files, which a warm shell does not read. Those
 * that an `init` mentions are defined for it, on its first line so that its line numbers hold.
 */
export function withShellFunctions(init: string): string {
  const needed = Object.entries(DEFINITIONS).filter(([name]) => new RegExp(`\\b${name}\\s`).test(init));
  return needed.map(([name, define]) => `declare -F ${name} >/dev/null || ${define}; `).join("") + init;
}
