#!/bin/bash
# Work that outlasts the time limit. Warned by a signal, the program saves its state; the job requeues itself, and its
# next attempt goes on from there. That may be on another node, so submit it from a directory that the nodes share.
#
#   sbatch checkpoint.sbatch [STEPS]      beside checkpoint.py
#   scancel --signal=USR1 JOB             has it happen now
#
#SBATCH --job-name=checkpoint
#SBATCH --time=2
#SBATCH --signal=USR1@30
#SBATCH --requeue
#SBATCH --open-mode=append

# The signal goes to what srun has started, and not to this script.
srun python3 -u checkpoint.py "checkpoint-$SLURM_JOB_ID.json" "${1:-3000}"
status=$?

# 75 is how the program says that it has saved its state and has more to do.
if [[ $status == 75 ]]; then
    scontrol requeue "$SLURM_JOB_ID"
else
    exit $status
fi
