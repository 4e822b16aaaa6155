// Prints the Hückel orbital energies of a conjugated hydrocarbon, most bonding first, as x in E = alpha + x beta.
// It stands where psi4 or ORCA would.    Usage: node huckel.mjs "1-2 2-3 3-4"
const bonds = process.argv[2].split(" ").map((bond) => bond.split("-").map((atom) => Number(atom) - 1));
if (!bonds.every((bond) => bond.length === 2 && bond.every((atom) => atom >= 0))) {
  console.error(`cannot read the bonds "${process.argv[2]}"`);
  process.exit(1);
}
const size = Math.max(...bonds.flat()) + 1;
const matrix = Array.from({ length: size }, () => Array(size).fill(0));
for (const [i, j] of bonds) matrix[i][j] = matrix[j][i] = 1;

// Jacobi's method: each rotation clears one pair of elements off the diagonal.
for (let sweep = 0; sweep < 30; sweep++) {
  for (let p = 0; p < size; p++) {
    for (let q = p + 1; q < size; q++) {
      if (Math.abs(matrix[p][q]) < 1e-14) continue;
      const angle = Math.atan((2 * matrix[p][q]) / (matrix[q][q] - matrix[p][p])) / 2;
      const rotate = (a, b) => [Math.cos(angle) * a - Math.sin(angle) * b, Math.sin(angle) * a + Math.cos(angle) * b];
      for (const row of matrix) [row[p], row[q]] = rotate(row[p], row[q]);
      for (let k = 0; k < size; k++) [matrix[p][k], matrix[q][k]] = rotate(matrix[p][k], matrix[q][k]);
    }
  }
}
const levels = matrix.map((row, i) => row[i]).sort((a, b) => b - a);
for (const level of levels) console.log(level.toFixed(6));
