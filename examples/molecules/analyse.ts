import { mkdir, writeFile } from "node:fs/promises";

interface Row {
  molecule: string;
  pi_electrons: string;
}

interface Energies {
  total: number;
  gap: number;
}

/** What a task is told of each task that it needs. */
interface Upstream {
  parameters: Row;
  state: string;
  stdout?: string;
  value?: Energies;
}

/** Fills the orbitals two electrons at a time. Energies are in units of beta. */
export function piEnergy({ pi_electrons }: Row, [orbitals]: Upstream[]): Energies {
  const levels = (orbitals?.stdout ?? "").trim().split("\n").map(Number);
  const filled = Number(pi_electrons) / 2;
  const [homo, lumo] = [levels[filled - 1], levels[filled]];
  if (homo === undefined || lumo === undefined) throw new Error(`${pi_electrons} electrons make no closed shell`);
  return { total: 2 * levels.slice(0, filled).reduce((sum, level) => sum + level), gap: homo - lumo };
}

export async function summarise(_: object, energies: Upstream[]): Promise<string> {
  const lines = energies.map(({ parameters, state, value }) =>
    [parameters.molecule, state, value?.total.toFixed(3), value?.gap.toFixed(3)].join(),
  );
  await mkdir("results", { recursive: true });
  await writeFile("results/summary.csv", `molecule,state,pi_energy,gap\n${lines.join("\n")}\n`);
  return "results/summary.csv";
}
