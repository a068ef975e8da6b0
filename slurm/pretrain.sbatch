#!/usr/bin/env bash
# Pretrain on several nodes, and requeue after a preemption or at the time limit. See docs/cluster.md.
#
#   sbatch [SBATCH FLAGS] slurm/pretrain.sbatch RECIPE [--data SHARDS] --out RUN [KEY=VALUE ...]
#
# Flags to sbatch override the lines below. LPRM is the lprm command, if that is not on the PATH. On 32 V100s:
#
#   sbatch --nodes=8 --gres=gpu:v100:4 --cpus-per-task=4 slurm/pretrain.sbatch \
#       context-32gpu --data shards --out runs/context eval.tables=shards
#
#SBATCH --job-name=lprm-pretrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=2
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

STOPPED=75 # lprm's exit status for "asked to stop, and has a checkpoint"

for argument in "$@"; do
    if [[ $argument == --overwrite || $argument == --nproc* ]]; then
        echo "error: leave out $argument. This script starts one process for each task, and each requeue must resume." >&2
        exit 2
    fi
done

# SLURM signals the tasks, this shell or both, depending on how it was asked. Pass on what comes here.
signalled=
trap 'signalled=yes; scancel --signal=USR1 "$SLURM_JOB_ID"' USR1 TERM

# --wait ends the other ranks when one has died, even if they are stuck in a collective. --kill-on-bad-exit is off
# because the ranks that stop at a checkpoint end with a status other than 0.
# srun answers a TERM of its own by killing the tasks. `scancel --full` signals this shell's whole process group, so
# setsid takes srun out of that group.
setsid srun --kill-on-bad-exit=0 --wait=30 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${LPRM:-lprm}" pretrain "$@" &
step=$!
while kill -0 "$step" 2>/dev/null; do
    wait "$step" # a trapped signal ends the wait early
done
wait "$step"
status=$?

# 138 and 143 are USR1 and TERM that came before Python had started: there is nothing to save yet.
if ((status == STOPPED || status == 138 || status == 143)) || [[ $signalled && $status != [02] ]]; then
    # A job that the user cancelled is not running any more, and must stay cancelled. SLURM requeues one it preempts.
    if [[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]]; then
        echo "Requeueing job $SLURM_JOB_ID." >&2
        trap - USR1 TERM
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$status"
