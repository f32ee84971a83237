#!/bin/bash
# MPI with OpenMP: two ranks on each of two nodes, with two threads each. It suits Open MPI and MPICH alike.
#
#   mpicc -O2 -fopenmp -o hybrid hybrid.c && sbatch hybrid.sbatch
#
#SBATCH --job-name=hybrid
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=2
#SBATCH --time=5

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

# Without a shared file system, `srun --bcast ./hybrid` copies the program from the first node to the others.
srun ./hybrid
