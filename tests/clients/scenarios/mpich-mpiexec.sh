# shellcheck shell=bash
# MPICH's mpiexec (Hydra) takes its ranks from the allocation and starts its proxies with srun.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
build mpich
batch even.out -N 3 --ntasks-per-node 2 <<<'mpiexec.mpich -localhost 127.0.0.1 ./ring'
expect_ring even.out 6 3
# Five tasks on two nodes: the per-node task counts differ.
batch uneven.out -N 2 -n 5 <<<'mpiexec.mpich -localhost 127.0.0.1 ./ring'
expect_ring uneven.out 5 2
