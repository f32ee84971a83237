# shellcheck shell=bash
# Open MPI's mpirun takes its ranks from the allocation and starts its daemons with srun.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
build openmpi
batch even.out -N 3 --ntasks-per-node 2 <<<'mpirun.openmpi ./ring'
expect_ring even.out 6 3
# Five tasks on two nodes: the per-node task counts differ.
batch uneven.out -N 2 -n 5 <<<'mpirun.openmpi ./ring'
expect_ring uneven.out 5 2
