#!/usr/bin/env bash
#SBATCH --job-name=infocons
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#
# Runs one infocons command on a Ray cluster that lives as long as the job:
#
#     sbatch --nodes=4 cluster/slurm.sbatch find scenes --model models --out run
#
# Submit it with the project's environment active, from a folder that every node sees.
set -euo pipefail

if (($# == 0)); then
    echo "usage: sbatch cluster/slurm.sbatch find SCENE... --model PATH --out DIR" >&2
    exit 2
fi

scratch=$(mktemp --directory /tmp/ray-XXXXXX) # short, because Ray's socket paths are limited to 107 bytes
RAY_AUTH_TOKEN=$(python3 -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
export NUMBA_CACHE_DIR=$scratch/numba # one cache a node: Numba does not lock it

# `ray stop` would end other jobs' Ray on a shared node, so only this script's own children are stopped.
stop() {
    jobs -p | xargs --no-run-if-empty kill || true
    wait
    rm -rf "$scratch"
}
trap stop EXIT

port=$((20000 + SLURM_JOB_ID % 10000)) # jobs may share a node
address=$(hostname):$port
common=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 --object-store-memory=500000000)
common+=(--disable-usage-stats --block)

# With this file in its home, the head does not probe cloud metadata addresses.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
HOME=$scratch ray start --head --port="$port" --num-cpus=0 --include-dashboard=false \
    --temp-dir="$scratch" "${common[@]}" >&2 &
head=$!
until ray health-check --address="$address" 2>/dev/null; do
    kill -0 "$head" 2>/dev/null || { echo "Ray's head did not start" >&2 && exit 1; }
    sleep 1
done

# A lost node costs only its work in flight, so it must not end the step.
srun --no-kill --kill-on-bad-exit=0 --wait=0 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray start --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" "${common[@]}" >&2 &

infocons "$@" --address "$address" --workers $((SLURM_JOB_NUM_NODES * SLURM_CPUS_PER_TASK))
