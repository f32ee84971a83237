# shellcheck shell=bash
# Both MPIs under srun with no --mpi, which Slurm cannot do.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
for mpi in openmpi mpich; do
    build $mpi
    batch $mpi-block.out -N 4 --ntasks-per-node 2 <<<'srun ./ring'
    expect_ring $mpi-block.out 8 4
    srun -t 3 -N 2 -n 5 -m cyclic ./ring | tee $mpi-cyclic.out
    expect_ring $mpi-cyclic.out 5 2
    rm -f aborting
    expect_abort srun -t 3 -N 2 -n 4
done
