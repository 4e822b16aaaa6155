export interface Experiment {
  temperature: number;
  seed: number;
  /** Spins along each side of the square. */
  side: number;
  sweeps: number;
}

/** Simulates a two-dimensional Ising magnet by the Metropolis method, and gives its mean |magnetisation| per spin. */
export function magnetisation({ temperature, seed, side, sweeps }: Experiment): number {
  const random = xorshift(seed);
  const spins = new Int8Array(side * side).fill(1);
  const spin = (row: number, column: number): number =>
    spins[((row + side) % side) * side + ((column + side) % side)] ?? 0;
  const acceptance = [0, 1, 2, 3, 4].map((alignment) => Math.exp((-2 * alignment) / temperature));
  const settling = Math.floor(sweeps / 4);
  let total = spins.length;
  let sum = 0;

  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (let row = 0; row < side; row++) {
      for (let column = 0; column < side; column++) {
        const own = spin(row, column);
        const around = spin(row - 1, column) + spin(row + 1, column) + spin(row, column - 1) + spin(row, column + 1);
        if (own * around > 0 && random() >= (acceptance[own * around] ?? 0)) continue;
        spins[row * side + column] = -own;
        total -= 2 * own;
      }
    }
    if (sweep >= settling) sum += Math.abs(total);
  }
  return sum / (sweeps - settling) / spins.length;
}

function xorshift(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}
