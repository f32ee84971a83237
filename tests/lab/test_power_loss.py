"""A controller's machine loses its power, and with that all that had not reached its disk."""

import subprocess

MOUNT = "modprobe -a virtio_blk crc32c_generic ext4 && mkdir -p /disk && mount -t ext4 -o commit=600 /dev/vda /disk"
# Nothing reaches the disk in the background, so only a sync can save a job.
START = f"""{MOUNT} && echo 0 > /proc/sys/vm/dirty_writeback_centisecs &&
    setsid -f drover controller --state-dir /disk/state --listen 127.0.0.1:7817 >> disk-controller.log 2>&1 &&
    DROVER_TOKEN=$(until drover token 2>/dev/null; do sleep 0.2; done) setsid -f drover agent --controller 127.0.0.1 \\
        --state-dir /disk/agent >> disk-agent.log 2>&1 &&
    until sinfo -h -o %t | grep -qx idle; do sleep 0.2; done"""
SUBMIT = """for user in 1 2 3; do setsid -f sh -c '
    while job=$(sbatch --parsable -H --wrap true); do echo $job >> /disk/unsynced; echo $job >> acknowledged-$0; done
' $user > /dev/null 2>&1; done"""


def test_no_acknowledged_job_is_lost_with_the_controllers_power(bare_lab):
    lab = bare_lab

    def lines(line):
        return lab.lines(f"export DROVER_SOCKET=/disk/state/gateway.sock; {line}", node=3)

    def acknowledged():
        return [job for user in "123" for job in lab.read(f"acknowledged-{user}").split()]

    subprocess.run(["mkfs.ext4", "-qF", lab.directory / "node3.disk"], check=True)
    try:
        lines(f"{START}; {SUBMIT}")
        lab.until(lambda: len(acknowledged()) >= 40)
        lab.vm("crash", 3)
        lab.vm("boot", 3)
        lab.prepare(3)
        lines(START)
        queue = lines("squeue -h -o %i")
        assert set(acknowledged()) <= set(queue) and len(queue) <= len(acknowledged()) + 3
        assert int(lines("sbatch --parsable -H --wrap true")[0]) > max(map(int, queue))
        assert len(lines("cat /disk/unsynced 2>/dev/null; true")) < 40, "the power cut has lost nothing at all"
    finally:
        stop = "kill $(cat /disk/*/pid); until umount /disk; do sleep 0.2; done"
        lab.run(f"! mountpoint -q /disk || {{ {stop}; }}", node=3)
