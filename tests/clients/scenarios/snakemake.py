"""Snakemake's slurm executor: scatter, gather on a GPU, and notice a job that failed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

shutil.copy(Path(__file__).parent.parent / "support" / "Snakefile", ".")
env = os.environ | {"XDG_CACHE_HOME": os.path.abspath("cache")}

# No partition or account is named, so the plugin has to ask the cluster for them.
# Status polling starts after 2 s instead of the plugin's 40 s.
run = subprocess.run(
    "snakemake --executor slurm --jobs 4 --cores 8 --scheduler greedy --latency-wait 10 --keep-going"
    " --default-resources mem_mb=500 runtime=5"
    " --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2".split(),
    env=env,
    stderr=subprocess.PIPE,
    text=True,
)
print(run.stderr)
odd, even, total = (Path(name).read_text().split() for name in ("part1.txt", "part2.txt", "total.txt"))
assert (odd[0], even[0], total[0]) == ("250000", "250500", "500500"), (odd, even, total)
assert len({odd[1], even[1], total[1]}) == 3, "each rule should have had its own job"
assert odd[2] == even[2] == "2" and total[2] in ("0", "1"), (odd, even, total)
assert Path("broken-ran").exists() and run.returncode == 1, run.returncode
failures = set(re.findall(r"SLURM-job '(\d+)' failed, SLURM status is: '(\w+)'", run.stderr))
assert [state for _, state in failures] == ["FAILED"], failures
