#!/bin/bash
# Measures the latency of a message between two nodes, over the best transport that UCX finds.
# Needs Debian's ucx-utils on both.
#
#   sbatch ucx_perftest.sbatch [OPTION...]      the options go to ucx_perftest, such as -s 4096
#
#SBATCH --job-name=ucx_perftest
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=10
set -euo pipefail

# This script runs on the first node. With its address, no name has to resolve.
mapfile -t nodes < <(scontrol show hostnames)
address=$(sinfo -h -n "${nodes[0]}" -o %o)
port=$((20000 + SLURM_JOB_ID % 10000))

srun -N1 -n1 -w "${nodes[0]}" ucx_perftest -p $port >/dev/null &
server=$!
until [[ $(ss -Hltn "sport = $port") ]]; do
    kill -0 $server # Ends the job if the server has failed.
    sleep 0.2
done

srun -N1 -n1 -w "${nodes[1]}" ucx_perftest "$address" -p $port -t tag_lat -n 10000 "$@"
wait $server
