#!/usr/bin/env bash
# Shard a corpus with an array of tasks. See docs/corpus.md.
#
#   sbatch [SBATCH FLAGS] slurm/shard.sbatch CORPUS --out SHARDS [OPTIONS OF lprm shard]
#
# The array's tasks share out the tables, so any --array covers them all, and the last task to finish writes SHARDS.
# Submitting again does only what is missing. LPRM is the lprm command, if that is not on the PATH.
#
#SBATCH --job-name=lprm-shard
#SBATCH --array=0-7
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if (($# < 2)); then
    echo "error: usage: sbatch slurm/shard.sbatch CORPUS --out SHARDS [OPTIONS OF lprm shard]" >&2
    exit 2
fi
first=${SLURM_ARRAY_TASK_MIN:-0} step=${SLURM_ARRAY_TASK_STEP:-1} count=${SLURM_ARRAY_TASK_COUNT:-1}
if (((${SLURM_ARRAY_TASK_MAX:-0} - first) / step + 1 != count)); then
    echo "error: give --array as one range, such as 0-7." >&2
    exit 2
fi
export OMP_NUM_THREADS=1

task=$(((${SLURM_ARRAY_TASK_ID:-0} - first) / step))
exec "${LPRM:-lprm}" shard --workers="${SLURM_CPUS_PER_TASK:-1}" --task="$task/$count" "$@"
