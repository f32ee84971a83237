#!/bin/sh
#SBATCH --job-name=hello
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --time=1

# shellcheck disable=SC2016  # Each rank expands the variables for itself.
srun sh -c 'echo "Hello from rank $SLURM_PROCID of $SLURM_NTASKS on $SLURMD_NODENAME"'
