# shellcheck shell=bash
# examples/checkpoint.sbatch: a signal, a requeue, and the same total as an unbroken run.
# shellcheck source=tests/clients/support/lib.sh
. "$(dirname "$0")/../support/lib.sh"
cp "$examples/checkpoint.py" .
id=$(sbatch --parsable -o out "$examples/checkpoint.sbatch" 50)
until grep -qs starting out; do sleep 0.05; done
scancel --signal=USR1 "$id"
expect_completed "$id" out
step=$(sed -n 's/^saved after step //p' out)
diff - <(grep -E '^(starting|saved|the total)' out) <<OUTPUT || fail "it did not resume"
starting after step 0
saved after step $step
starting after step $step
the total of 50 steps is 1275
OUTPUT
[ "$(sacct -n -P -X -D -j "$id" -o State | xargs)" = "REQUEUED COMPLETED" ] || fail "the record lacks the requeue"
