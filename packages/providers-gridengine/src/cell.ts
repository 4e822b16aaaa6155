// Each cell numbers its own jobs, and a site may have several. So a job's id names its cell.
import type { Host } from "@blockyard/core/providers";

export type Commands = Pick<Host, "run">;

/** These say which master the commands reach. */
const ADDRESSING = ["SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT"];

/** Their values, joined by semicolons. */
export async function askCell(host: Commands): Promise<string> {
  const values = ADDRESSING.map((name) => `$${name}`).join(";");
  const { stdout } = await host.run(["sh", "-c", `printf 'cell=%s\\n' "${values}"`]);
  return /^cell=(.*)/m.exec(stdout)?.[1] ?? "";
}

export function inCell(host: Commands, cell: string): Commands {
  if (cell === "") return host;
  const values = cell.split(";");
  const env = Object.fromEntries(ADDRESSING.flatMap((name, at) => (values[at] ? [[name, values[at]]] : [])));
  const dropEnv = ADDRESSING.join("|");
  return { run: (argv, options) => host.run(argv, { ...options, env: { ...env, ...options?.env }, dropEnv }) };
}
