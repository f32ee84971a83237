# shellcheck shell=bash
# ucx_perftest tag_lat between two ranks on two nodes: rank 0 serves and rank 1 measures.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
export UCX_TLS=tcp
cat > rank <<'RANK'
#!/bin/bash
port=$((21000 + SLURM_JOB_ID % 4000))
echo "$SLURMD_NODENAME" > "node.$SLURM_PROCID"
[ "$SLURM_PROCID" = 0 ] && exec ucx_perftest -p $port
for _ in $(seq 100); do
    ucx_perftest 127.0.0.1 -p $port -t tag_lat -s 8 -n 200 -w 20 -f -v > latency.csv && exit
    sleep 0.1
done
exit 1
RANK
chmod +x rank
batch ucx.out -N 2 --ntasks-per-node 1 <<<'srun --label --kill-on-bad-exit=1 ./rank'
cat latency.csv
[ "$(sort -u node.0 node.1 | wc -l)" = 2 ] || fail "both ranks ran on one node"
awk -F, '$1 == 200 && $4 > 0 { found = 1 } END { exit !found }' latency.csv || fail "no latency for 200 iterations"
