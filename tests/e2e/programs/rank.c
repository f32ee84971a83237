/* An MPI program whose last rank does what the argument says, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, sum;
    MPI_Comm children;
    const char *deed = argc > 1 ? argv[1] : "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        if (!strcmp(deed, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 7);
        if (!strcmp(deed, "spawn"))
            MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children, MPI_ERRCODES_IGNORE);
        if (!strcmp(deed, "crash"))
            raise(SIGKILL);
        if (!strcmp(deed, "leave"))
            _exit(0);
    }
    /* Outside MPI, so that only the launcher can end them. */
    if (!strcmp(deed, "abort") || !strcmp(deed, "crash") || !strcmp(deed, "leave"))
        pause();
    if (!strcmp(deed, "gate")) {
        fclose(fopen("up", "w"));
        while (access("gate", F_OK))
            usleep(50000);
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks, sum %d\n", size, sum);
    if (strcmp(deed, "sloppy"))
        MPI_Finalize();
    return 0;
}
