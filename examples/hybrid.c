/* Works out pi with MPI between processes and OpenMP within each. */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, ranks, level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const char *node = getenv("SLURMD_NODENAME");
    printf("rank %d of %d on %s has %d threads\n", rank, ranks, node ? node : "this host", omp_get_max_threads());

    /* The area under 4 / (1 + x * x) from 0 to 1. The ranks take turns, and each one's threads share its strips. */
    const long strips = 10000000;
    double mine = 0, pi;
#pragma omp parallel for reduction(+ : mine)
    for (long i = rank; i < strips; i += ranks) {
        double x = (i + 0.5) / strips;
        mine += 4 / (1 + x * x) / strips;
    }
    MPI_Reduce(&mine, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    if (rank == 0)
        printf("pi is %.8f\n", pi);
    MPI_Finalize();
    return 0;
}
