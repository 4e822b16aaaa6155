/* Estimates pi by throwing darts on every rank. Usage: pi SEED DARTS_PER_RANK */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);

  long darts = atol(argv[2]), hits = 0, total;
  srand48(atol(argv[1]) * size + rank);
  for (long i = 0; i < darts; i++) {
    double x = drand48(), y = drand48();
    hits += x * x + y * y < 1;
  }
  MPI_Allreduce(&hits, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%.6f from %d ranks\n", 4.0 * total / darts / size, size);
  return MPI_Finalize();
}
