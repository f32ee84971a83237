# shellcheck shell=bash
# examples/ucx_perftest.sbatch, over TCP.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
export UCX_TLS=tcp
example ucx_perftest -n 200 -w 20
awk '$1 == "Final:" && $2 == 200 && $4 > 0 { found = 1 } END { exit !found }' ucx_perftest.out ||
    fail "no latency for 200 iterations"
