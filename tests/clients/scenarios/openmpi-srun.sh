# shellcheck shell=bash
# Open MPI ranks started directly by srun, wired up through PMIx.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
build openmpi
# One node, over shared memory.
OMPI_MCA_btl=vader,self srun -t 3 --mpi=pmix -N 1 -n 4 ./ring | tee shm.out
expect_ring shm.out 4 1
# Several nodes.
batch block.out -N 3 --ntasks-per-node 2 <<<'srun --mpi=pmix ./ring'
expect_ring block.out 6 3
srun -t 3 --mpi=pmix -N 2 -n 5 -m cyclic ./ring | tee cyclic.out
expect_ring cyclic.out 5 2
# No data in the fence: each rank fetches a peer's address when it first needs it.
OMPI_MCA_pmix_base_async_modex=1 OMPI_MCA_pmix_base_collect_data=0 OMPI_MCA_mpi_add_procs_cutoff=0 \
    srun -t 3 --mpi=pmix -N 2 --ntasks-per-node 2 ./ring | tee on-demand.out
expect_ring on-demand.out 4 2
expect_abort srun -t 3 --mpi=pmix -N 2 -n 4
