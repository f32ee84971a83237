# shellcheck shell=bash
# conda-forge's Open MPI 5, whose own libpmix is newer than the one that serves it.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
conda openmpi5 'openmpi=5'
OMPI_CC=cc mpicc -O1 -o ring "$support/ring.c"
[[ $(ldd ring) == *"$conda/lib/libmpi.so"* ]] || fail "the program has another MPI"
OMPI_MCA_btl=sm,self srun -t 3 -N 1 -n 4 ./ring | tee shm.out
expect_ring shm.out 4 1
batch block.out -N 3 --ntasks-per-node 2 <<<'srun ./ring'
expect_ring block.out 6 3
srun -t 3 --mpi=pmix -N 2 -n 5 -m cyclic ./ring | tee cyclic.out
expect_ring cyclic.out 5 2
expect_abort srun -t 3 -N 2 -n 4
