"""Drover installed outside the checkout: from the .deb, the .rpm and a git URL, and by the Ansible role."""

import re
import uuid

import pytest
from conftest import BUILT, ROOT, run

HELLO = "drover local run /usr/share/doc/drover/examples/hello.sbatch"


@pytest.fixture
def containers(base_image, packages):
    """Starts machines on a network that leads nowhere else."""
    network, names = f"drover-{uuid.uuid4().hex[:8]}", []
    run("docker", "network", "create", "--internal", network)

    def start(host):
        names.append(name := f"{network}-{host}")
        options = f"-d --init --name {name} --hostname {host} --network {network}".split()
        run("docker", "run", *options, "-v", f"{packages[0].parent}:/packages:ro", base_image, "sleep", "infinity")
        return name

    yield start
    run("docker", "rm", "-f", *names)
    run("docker", "network", "rm", network)


def inside(container, line):
    return run("docker", "exec", container, "bash", "-ec", line)


def test_the_deb_runs_a_job_and_leaves_nothing_behind(containers):
    machine = containers("pc")
    inside(machine, "dpkg -i /packages/*.deb")
    assert inside(machine, HELLO).count("Hello from rank") == 8
    assert "drover" in inside(machine, "sbatch --version") and "--job-name" in inside(machine, "LC_ALL=C man sbatch")
    assert inside(machine, "systemd-analyze verify /usr/lib/systemd/system/drover-*.service 2>&1") == ""
    assert "drover-probe" in inside(machine, "drover-probe --help 2>&1")
    inside(machine, "dpkg -r drover")
    assert inside(machine, "find /usr -name '*drover*' -o -lname '*drover*'") == ""


def test_the_deb_leaves_an_installed_slurm_alone(containers):
    machine = containers("pc")
    said = inside(machine, "echo 'echo slurm' >/usr/bin/squeue; chmod +x /usr/bin/squeue; dpkg -i /packages/*.deb")
    assert "put /usr/lib/drover/bin first on PATH" in said
    assert inside(machine, "squeue; type -P sbatch || echo none") == "slurm\nnone\n"
    assert "drover" in inside(machine, "PATH=/usr/lib/drover/bin squeue --version")
    assert inside(machine, "dpkg -r drover >/dev/null; squeue") == "slurm\n"


def test_the_rpm_has_the_debs_files_and_needs_only_an_old_glibc(packages, debian, tmp_path):
    deb, rpm = packages
    root = tmp_path / "root"
    run("cp", "-a", debian, root)
    run("rpm", "--root", root, "--nodeps", "-i", rpm)
    in_deb = [
        name[1:] for name in run("sh", "-c", f"dpkg-deb --fsys-tarfile '{deb}' | tar -t").split() if name[-1] != "/"
    ]
    assert set(in_deb) <= set(run("rpm", "-qlp", rpm).split()) and (root / "usr/bin/sbatch").is_symlink()
    needed = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-T", root / "usr/bin/drover", root / "usr/bin/drover-probe"))
    assert max(map(int, needed)) <= 28
    run("rpm", "--root", root, "-e", "drover")
    assert not (root / "usr/bin/sbatch").is_symlink() and not (root / "usr/bin/drover").exists()


def test_cargo_installs_it_from_a_git_url(shell):
    (line,) = re.findall(r"^    (cargo install .*?)(?: +#.*)?$", (ROOT / "README.md").read_text(), re.M)
    # A debug build in the usual directory takes a quarter of the time, and of the last commit too.
    shell.out(
        f"{line.replace('URL', f'file://{ROOT}')} --debug --root . --target-dir {BUILT / 'installed'}", timeout=3600
    )
    assert shell.out(f"bin/drover local run {ROOT}/examples/hello.sbatch").count("Hello from rank") == 8


def test_the_ansible_role_makes_a_cluster_and_changes_nothing_the_second_time(containers, packages, shell):
    machines = {host: containers(host) for host in ("head", "node1", "login")}
    # It stands in for ssh, whose last two arguments are the host and the command.
    shell.write("ssh", '#!/bin/bash\nexec docker exec -i "${@: -2:1}" sh -c "${@: -1}"\n', executable=True)
    groups = {"controller": ["head"], "nodes": ["head", "node1"], "login_hosts": ["login"]}
    lines = [f"{host} ansible_host={name}" for host, name in machines.items()]
    shell.write(
        "inventory", "\n".join(lines + [f"[drover_{group}]\n" + "\n".join(hosts) for group, hosts in groups.items()])
    )
    shell.write(
        "settings.yaml", f"drover_package: {packages[0]}\ndrover_config: cluster = 'lab'\nansible_become: false\n"
    )
    env = {
        "ANSIBLE_SSH_EXECUTABLE": f"{shell.dir}/ssh",
        "ANSIBLE_SSH_TRANSFER_METHOD": "piped",
        "ANSIBLE_PIPELINING": "1",
    }
    play = f"ansible-playbook -i inventory -e @settings.yaml {ROOT}/deploy/ansible/cluster.yaml"
    assert "drv1-" not in shell.out(play, env={**env, "LC_ALL": "C.UTF-8"}, timeout=600)
    assert sorted(inside(machines["head"], "srun -N2 hostname").split()) == ["head", "node1"]
    assert re.search(r"ClusterName += lab", inside(machines["login"], "scontrol show config"))
    assert shell.out(play, env={**env, "LC_ALL": "C.UTF-8"}, timeout=600).count("changed=0") == 3
