# shellcheck shell=bash
# examples/hybrid.sbatch, with both MPIs.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
for mpi in openmpi mpich; do
    "mpicc.$mpi" -O2 -fopenmp -o hybrid "$examples/hybrid.c"
    example hybrid
    diff - <(sed 's/node[0-9]*/NODE/' hybrid.out | sort) <<'OUTPUT' || fail "wrong output with $mpi"
pi is 3.14159265
rank 0 of 4 on NODE has 2 threads
rank 1 of 4 on NODE has 2 threads
rank 2 of 4 on NODE has 2 threads
rank 3 of 4 on NODE has 2 threads
OUTPUT
    [ "$(grep -o 'node[0-9]*' hybrid.out | sort -u | wc -l)" = 2 ] || fail "the ranks were not on two nodes"
done
