"""The .deb on an emulated Debian that has booted systemd, with cgroup v2."""

import os
import shutil
from pathlib import Path

from conftest import ROOT, run

# Each boot runs one script, whose output goes to the second serial port.
UNIT = """
[Unit]
After=multi-user.target
[Service]
ExecStart=/bin/bash -ex /trial
ExecStopPost=/bin/systemctl --no-block poweroff
StandardOutput=file:/dev/ttyS1
[Install]
WantedBy=graphical.target
"""

FIRST_BOOT = """
trap 'journalctl -u "drover-*" --no-pager | tail -40' ERR
export DROVER_TIMEOUT=120
dpkg -i /drover.deb; drover setup --cluster booted; cd /root
sbatch --mem=64M --wrap 'cat /proc/self/cgroup >>starts; ulimit -l >locked; srun sh -c "until [ -e gate ]; do sleep 1; done; echo through"'
until [ -s locked ]; do sleep 1; done
agent=$(systemctl show --value -p MainPID drover-agent)
systemctl restart drover-agent drover-controller
[ "$(systemctl show --value -p MainPID drover-agent)" != "$agent" ]
dpkg -i /drover.deb
touch gate; drover wait 1
echo "RESULT $(cat starts locked slurm-1.out | xargs)"
drover doctor || true
sbatch --mem=64M --wrap 'echo begun >>second; [ -e rebooted ] || sleep 9999'
until [ -s second ]; do sleep 1; done
touch rebooted; mv /next-trial /trial
"""

SECOND_BOOT = """
export DROVER_TIMEOUT=120
until sinfo; do sleep 1; done
drover wait --timeout 200s 2; drover why 2
echo "RESULT $(sacct -nPXD -j 2 -o State | xargs)"
"""


def build_initramfs(kernel, directory):
    """Only as much as mounts the disk."""
    version = (kernel / "version").read_text().strip()
    (directory / "new").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), directory)
    needs = run("modprobe", "-d", kernel, "-S", version, "-aD", "virtio_pci", "virtio_blk", "crc32c_generic", "ext4")
    modules = list(dict.fromkeys(line.split()[1] for line in needs.splitlines() if line.startswith("insmod")))
    for module in modules:
        shutil.copy(module, directory)
    steps = [f"insmod /{Path(module).name}" for module in modules] + ["mkdir -p /dev", "mount -t devtmpfs dev /dev"]
    steps += ["mount -t ext4 /dev/vda /new"]
    script = "".join(f"/busybox {step}\n" for step in steps)
    (directory / "init").write_text(f"#!/busybox sh\n{script}exec /busybox switch_root /new /sbin/init\n")
    (directory / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs", cwd=directory)


def test_jobs_outlast_a_restart_of_the_units_and_run_again_after_a_reboot(debian, packages, tmp_path):
    run(ROOT / "tests/lab/vm-lab", "kernel")
    kernel = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "vm-lab/linux-image-amd64"
    build_initramfs(kernel, tmp_path / "early")
    root = tmp_path / "root"
    run("cp", "-a", debian, root)
    shutil.copy(packages[0], root / "drover.deb")
    files = {
        "trial": FIRST_BOOT,
        "next-trial": SECOND_BOOT,
        "etc/systemd/system/trial.service": UNIT,
        "etc/hostname": "pc\n",
    }
    for name, text in files.items():
        (root / name).write_text(text)
    run("systemctl", f"--root={root}", "enable", "trial.service")
    run("systemctl", f"--root={root}", "mask", "serial-getty@.service", "getty.target")
    (root / "var/lib/man-db/auto-update").unlink(missing_ok=True)
    run("mkfs.ext4", "-q", "-d", root, tmp_path / "disk", "3G")

    def boot():
        machine = "qemu-system-x86_64 -nodefaults -display none -m 1500 -cpu max -no-reboot -initrd initramfs".split()
        ports = "-serial file:console -serial file:trial -drive file=disk,format=raw,if=virtio,cache=unsafe".split()
        (image,) = kernel.glob("boot/vmlinuz-*")
        run(*machine, *ports, "-kernel", image, "-append", "console=ttyS0 quiet panic=-1", cwd=tmp_path, timeout=600)
        print((tmp_path / "console").read_text(), said := (tmp_path / "trial").read_text())
        return said, next(line for line in said.splitlines() if line.startswith("RESULT")).split()[1:]

    said, (cgroup, locked, output) = boot()
    assert cgroup.startswith("0::/system.slice/drover-jobs.service/job_1-0") and (locked, output) == (
        "unlimited",
        "through",
    )
    assert "cgroups: jobs are held to their shares" in said
    said, states = boot()
    assert states == ["NODE_FAIL", "COMPLETED"] and "was shut down" in said
