// Each rank tests its own error where it should test the total, so one leaves the loop early and both wait for ever.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double total;
  for (double error = rank + 1; error > 0.1; error /= 2) {
    printf("rank %d: error %g\n", rank, error);
    fflush(stdout);
    MPI_Allreduce(&error, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
