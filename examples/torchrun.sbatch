#!/bin/bash
# Trains a model with PyTorch on the CPUs of two nodes. srun starts one torchrun on each, which starts the workers.
#
#   sbatch torchrun.sbatch      with torchrun on PATH, and train.py in this directory on each node
#
#SBATCH --job-name=torchrun
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --time=10
set -euo pipefail

# The workers meet on the first node. With its address, no name has to resolve.
first=$(scontrol show hostnames | sed -n 1p)
MASTER_ADDR=$(sinfo -h -n "$first" -o %o)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000)) OMP_NUM_THREADS=1

# shellcheck disable=SC2016  # Each node expands the variables for itself.
srun --kill-on-bad-exit sh -c 'exec torchrun --nnodes=$SLURM_NNODES --node-rank=$SLURM_NODEID \
    --nproc-per-node=$SLURM_CPUS_PER_TASK --master-addr=$MASTER_ADDR --master-port=$MASTER_PORT train.py'
