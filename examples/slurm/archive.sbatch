#!/bin/sh
# Scores an archive with a Slurm job array:
#
#     sbatch --array=1-100 archive.sbatch /shared/archive --out /shared/results
#
# The arguments go to `sulcus run`. Every node must see the archive and the results at the same paths.
# A task that is killed and requeued goes on where it stopped, and the last to end leaves the whole results.csv.
#SBATCH --job-name=sulcus
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# To run some tasks again, as with --array=7,31, export SHARDS as the size of the first array.
shards=${SHARDS:-$SLURM_ARRAY_TASK_COUNT}
exec "${SULCUS:-sulcus}" run "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --workers "$SLURM_CPUS_PER_TASK"
