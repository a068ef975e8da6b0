#!/usr/bin/env bash
# Fine-tune one model on every table of some shards, and score each on its test rows. See docs/cluster.md.
#
#   sbatch [SBATCH FLAGS] slurm/finetune.sbatch MODEL SHARDS OUT [OPTIONS OF lprm finetune]
#
# The array's tasks share out the tables, so any --array covers them all. A table that has its scores is skipped.
# LPRM is the lprm command, if that is not on the PATH.
#
#SBATCH --job-name=lprm-finetune
#SBATCH --array=0-7
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if (($# < 3)); then
    echo "error: usage: sbatch slurm/finetune.sbatch MODEL SHARDS OUT [OPTIONS OF lprm finetune]" >&2
    exit 2
fi
model=$1 shards=$2 out=$3 lprm=${LPRM:-lprm}
shift 3
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}}

names=$("$lprm" tables "$shards" --role held_out)
mapfile -t tables <<<"$names"
first=$(((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN) / ${SLURM_ARRAY_TASK_STEP:-1}))
if (((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN) / ${SLURM_ARRAY_TASK_STEP:-1} + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "error: give --array as one range, such as 0-7." >&2
    exit 2
fi

status=0
for ((index = first; index < ${#tables[@]}; index += SLURM_ARRAY_TASK_COUNT)); do
    table=${tables[index]}
    # A table's name is data: it must not lead out of OUT. The number keeps names apart that look alike then.
    folder=$out/$index-${table//[^A-Za-z0-9_-]/_}
    [[ -e $folder/scores.json ]] && continue
    "$lprm" finetune "$shards" --table="$table" --from="$model" --out="$folder/model" --overwrite "$@" &&
        "$lprm" evaluate "$folder/model" "$shards" --table="$table" --json >"$folder/.scores.json" &&
        mv "$folder/.scores.json" "$folder/scores.json" || status=$?
done
exit "$status"
