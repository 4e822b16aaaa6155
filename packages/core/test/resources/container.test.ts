import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { passingVariables } from "../../src/resources/container.js";

/** As Apptainer with --cleanenv: without NO_EVAL a value goes in double quotes, with only those escaped. */
const APPTAINER = `#!/bin/bash
[[ $1 != --compat ]] || { APPTAINER_NO_EVAL=1; shift; }
script='export LD_LIBRARY_PATH=/image/lib;' quote='\\"'
for name in \${!SINGULARITYENV_*} \${!APPTAINERENV_*}; do
  value=\${!name}
  if [[ $APPTAINER_NO_EVAL ]]; then value=$(printf %q "$value"); else value=\\"\${value//\\"/"$quote"}\\"; fi
  [[ $name == SINGULARITYENV_* && -v APPTAINERENV_\${name#*ENV_} ]] || script+="export \${name#*ENV_}=$value;"
done
exec env -i bash -c "$script"' exec "$@"' bash "$@"`;

const TEXT = "$(echo no) `echo no` $HOME \\$ \\\\ \\\" ' * &\nend\\";
const SITE = { SINGULARITYENV_LD_LIBRARY_PATH: "/x:$LD_LIBRARY_PATH" };

async function inside(name: string, site: object, own: Record<string, string>, flags: string[] = []): Promise<string> {
  const wrapper = [`${tempDir({ apptainer: APPTAINER })}/apptainer`, ...flags];
  const [program = "", ...args] = passingVariables(wrapper, Object.keys(own));
  const env = { PATH: "/usr/bin:/bin", ...site, ...own };
  return (await execa(program, [...args, "printenv", name], { env, extendEnv: false, stdin: "ignore" })).stdout;
}

test("a site's value is expanded in the container", async () => {
  expect(await inside("LD_LIBRARY_PATH", SITE, { sample: TEXT })).toBe("/x:/image/lib");
});

test.each([
  ["with no value of the site's", {}, []],
  ["beside one that is expanded", SITE, []],
  ["when the wrapper turns expansion off", SITE, ["--compat"]],
  ["when the site turns it off", { ...SITE, APPTAINER_NO_EVAL: "1" }, []],
])("a task's values stay text %s", async (_, site, flags) => {
  const own = { sample: TEXT, other: "outside", APPTAINERENV_other: TEXT };
  expect(await inside("sample", site, own, flags)).toBe(TEXT);
  expect(await inside("other", site, own, flags)).toBe(TEXT);
});
