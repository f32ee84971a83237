/* The least that an MPI program can do. It fails unless its world has as many ranks as its argument says. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return argc != 2 || ranks != atoi(argv[1]);
}
