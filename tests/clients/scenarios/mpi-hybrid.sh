# shellcheck shell=bash
# MPI + OpenMP: two nodes, two ranks on each, and a thread count taken from --cpus-per-task.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"

hybrid() {
    build "$1" -fopenmp
    batch "$1.out" -N 2 --ntasks-per-node 2 --cpus-per-task 2 <<JOB
export OMP_NUM_THREADS=\${SLURM_CPUS_PER_TASK:?}
$2 ./ring
JOB
    expect_ring "$1.out" 4 2 2
}
# shellcheck disable=SC2016  # The job expands it.
hybrid mpich 'srun --mpi=pmi2 --cpus-per-task=$SLURM_CPUS_PER_TASK'
hybrid openmpi mpirun.openmpi
