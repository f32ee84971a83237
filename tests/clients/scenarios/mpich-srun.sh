# shellcheck shell=bash
# MPICH ranks started directly by srun --mpi=pmi2.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
build mpich
batch block.out -N 3 --ntasks-per-node 2 <<<'srun --mpi=pmi2 ./ring'
expect_ring block.out 6 3
srun -t 3 --mpi=pmi2 -N 2 -n 5 -m cyclic ./ring | tee cyclic.out
expect_ring cyclic.out 5 2
expect_abort srun -t 3 --mpi=pmi2 -N 2 -n 4
