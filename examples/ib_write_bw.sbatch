#!/bin/bash
# Measures RDMA bandwidth between two nodes. Needs Debian's perftest on both.
#
#   sbatch ib_write_bw.sbatch [OPTION...]      the options go to ib_write_bw, such as -n 200
#
#SBATCH --job-name=ib_write_bw
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --constraint=rdma
#SBATCH --time=10
set -euo pipefail

# This script runs on the first node. The two ends meet over TCP, so the second must be able to resolve its name.
mapfile -t nodes < <(scontrol show hostnames)
port=$((20000 + SLURM_JOB_ID % 10000))

# -F: go on even if the CPU's frequency varies.
srun -N1 -n1 -w "${nodes[0]}" ib_write_bw -F -p $port "$@" >/dev/null &
server=$!
until [[ $(ss -Hltn "sport = $port") ]]; do
    kill -0 $server # Ends the job if the server has failed.
    sleep 0.2
done

srun -N1 -n1 -w "${nodes[1]}" ib_write_bw -F -p $port "$@" "${nodes[0]}"
wait $server
