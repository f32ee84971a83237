"""The commands of the README and of the quick start, read from those pages and typed as they stand.

The three PCs are namespaces with their own network, host name, /etc, /home and /var/lib. They have no DNS and no systemd.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from test_hosts import cannot_run
from test_users import commons, tmp_path  # noqa: F401

ROOT = Path(__file__).parents[2]
PCS = ["pc1", "pc2", "pc3"]

# It ends when its input does, and takes all its processes along.
BOOT = r"""
hostname $NAME; ip link set lo up
mkdir $DIR/etc $DIR/work && mount -t overlay -o lowerdir=/etc,upperdir=$DIR/etc,workdir=$DIR/work overlay /etc
for dir in /home /run /var/lib /usr/local/bin; do mount -t tmpfs -o mode=755 tmpfs $dir; done
# A Slurm on the real host is none of this PC's.
mkdir $DIR/bin $DIR/binwork && mount -t overlay -o lowerdir=/usr/bin,upperdir=$DIR/bin,workdir=$DIR/binwork overlay /usr/bin
$DROVER link $DIR/names && for name in $(ls $DIR/names); do rm -f /usr/bin/$name; done
rm -rf /etc/hosts /etc/resolv.conf /etc/drover; printf '127.0.0.1 localhost\n127.0.1.1 %s\n' $NAME >/etc/hosts
sed -i '/^hosts:/d' /etc/nsswitch.conf; echo 'hosts: files' >>/etc/nsswitch.conf
grep -E '^(root|nobody):' /etc/passwd >$DIR/users; echo ada:x:1500:1500::/home/ada:/bin/sh >>$DIR/users; cp $DIR/users /etc/passwd
install -d -o 1500 /home/ada /home/ada/.cargo/bin; ln -s $DROVER /home/ada/.cargo/bin/drover
echo up; exec cat
"""


class Pcs:
    def __init__(self, c):
        self.c, self.holders, self.pids = c, [], {}
        self.hold("switch", ["--net"], "ip link add wire up type bridge; echo up; exec cat")
        for number, name in enumerate(PCS, 1):
            self.hold(name, ["--net", "--mount", "--uts", "--pid", "--mount-proc"], BOOT)
            cable = f"ip link add {name} up master wire type veth peer name eth0 netns {self.pids[name]}"
            c.out(f"nsenter -t {self.pids['switch']} -n {cable}")
            self.out(name, f"ip address add 192.168.1.{number}/24 dev eth0; ip link set eth0 up", as_root=True)

    def hold(self, name, namespaces, script):
        (self.c.dir / name).mkdir()
        env = {**self.c.env, "NAME": name, "DIR": str(self.c.dir / name), "DROVER": self.c.drover}
        command = ["unshare", *namespaces, "--kill-child", "bash", "-ec", script]
        self.holders.append(holder := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env))
        assert holder.stdout.readline() == b"up\n"
        self.pids[name] = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()

    def run(self, pc, line, as_root=False):
        """As ada, or through sudo."""
        as_root, line = as_root or line.startswith("sudo "), line.removeprefix("sudo ")
        who = "HOME=/root" if as_root else "HOME=/home/ada setpriv --reuid=1500 --regid=1500 --clear-groups"
        path = "PATH=/usr/local/bin:/usr/bin:/usr/sbin:/home/ada/.cargo/bin"
        return self.c.run(f"nsenter -t {self.pids[pc]} -n -m -u -p env -i {path} {who} sh -ec", f"cd /home/ada; {line}")

    def out(self, pc, line, as_root=False):
        result = self.run(pc, line, as_root)
        assert result.rc == 0, f"{pc}$ {line}: {result}"
        return result.out

    def close(self):
        for holder in self.holders:
            holder.stdin.close()
            holder.wait()


@pytest.fixture
def pcs(local):
    if os.geteuid() != 0:
        cannot_run("only root can be several machines with users")
    pcs = Pcs(local)
    yield pcs
    pcs.close()


def follow_the_quick_start(pcs):
    """Gives what each command printed."""
    printed = {}
    for pc, line in re.findall(r"^    (pc\d)\$ (.*?)(?: +#.*)?$", (ROOT / "docs/quick-start.md").read_text(), re.M):
        invitation = next((out.strip() for typed, out in printed.items() if "drover setup" in typed), None)
        assert "drover join" not in line or line == invitation.rpartition(" ")[0] + " drv1-..."
        printed[line] = pcs.out(pc, invitation if "drover join" in line else line)
    return printed


def printed_by(printed, words):
    return next(out for line, out in printed.items() if words in line)


def test_the_quick_start_makes_a_cluster_of_three_pcs(pcs):
    printed = follow_the_quick_start(pcs)
    assert re.search(r"main\* +up +infinite +3 +idle pc\[1-3\]", printed["sinfo"])
    assert sorted(printed_by(printed, "srun -N3").split()) == PCS
    assert printed_by(printed, "drover logs") == "hello from pc3\n" and pcs.out("pc1", "ls") == ""
    assert "#sign-in/" in printed["drover web"]
    report = printed["drover doctor"]
    assert "home: pc[2-3]: /home/ada is not shared" in report and "no address, or only loopback, for pc[1-3]" in report

    # Its lines are the cure.
    lines = re.findall(r"^ +(192\.168\.1\.\d pc\d)$", report, re.M)
    assert lines == [f"192.168.1.{number} pc{number}" for number in (1, 2, 3)]
    for pc in PCS:
        pcs.out(pc, f"printf '%s\\n' {' '.join(map(repr, lines))} >/etc/hosts", as_root=True)
    assert "ok       names" in pcs.out("pc2", "drover doctor")

    # Both commands can be run again, and a job does not notice.
    job = pcs.out("pc2", "sbatch --parsable -N3 --wrap 'srun sleep 600'").strip()
    pcs.out("pc2", json.loads(pcs.out("pc1", "sudo drover setup --json"))["command"])
    assert "calls the cluster" in pcs.run("pc1", "sudo drover setup --cluster other").err
    pcs.c.becomes(lambda: pcs.out("pc3", f"squeue -h -j {job} -o %T"), "RUNNING\n")


def test_doctor_finds_firewalls_users_and_libraries(pcs):
    follow_the_quick_start(pcs)

    def firewall(pc, ports):
        rule = f"add table inet f; add chain inet f i {{ type filter hook input priority 0; }}; add rule inet f i iif eth0 tcp flags == syn tcp dport {ports} reject"
        pcs.out(pc, f"nft '{rule}'", as_root=True)

    pcs.out("pc2", "sed -i s/1500/1501/ /etc/passwd; mount --bind /dev/null /usr/lib/*/libpmix.so.2", as_root=True)
    firewall("pc2", "!= 7818")
    firewall("pc3", "7818")
    pcs.out("pc3", "ss -K sport = 7818 >/dev/null", as_root=True)
    pcs.out(
        "pc1",
        "echo bob:x:1600:1600::/home/bob:/bin/sh >>/etc/passwd; kill $(cat /var/lib/drover/controller/pid)",
        as_root=True,
    )
    assert (
        "controller: it cannot be reached"
        in pcs.c.until(lambda: pcs.run("pc3", "drover doctor"), lambda it: "controller:" in it.out).out
    )
    pcs.out("pc1", "sudo drover setup")
    result = pcs.c.until(lambda: pcs.run("pc1", "sudo drover doctor"), lambda it: "not responding" not in it.out)
    for words in [
        "pc3: port 7818 cannot be reached",
        "ufw allow 7818/tcp",
        "pc2: a firewall closes the ports that ranks choose",
        "pc2: ada has uid 1501, but 1500 on this machine",
        "usermod --uid 1500 ada",
        "pc2: there is no user bob",
        "pc2: no libpmix.so.2",
    ]:
        assert result.rc == 1 and words in result.out, result.out


def test_a_cluster_needs_no_root(pcs):
    pcs.out("pc1", "rm .cargo/bin/drover; cp " + pcs.c.drover + " .cargo/bin/")
    pcs.out("pc2", pcs.out("pc1", "drover setup --cluster mine"))
    assert sorted(pcs.out("pc1", "srun -N2 hostname").split()) == PCS[:2]
    refusal = pcs.run("pc3", "drover join --controller 192.168.1.1 --token drv1-x")
    assert refusal.rc == 1 and "not a whole join token" in refusal.err


def test_the_readmes_commands_run(local):
    """Those that install are in tests/install, and those for several machines are the quick start's."""
    text = (ROOT / "README.md").read_text()
    typed = re.findall(r"^    (\S.*?)(?: +#.*)?$", text, re.M)
    script = [line for line in typed if not line.startswith(("sudo ", "cargo install", "tests/run"))]
    script = "\n".join(script).replace("cargo run --release --", "drover").replace("target/release/", "")
    (local.dir / "examples").symlink_to(ROOT / "examples")
    out = local.out("bash -ec", script.replace("/tmp/cluster", str(local.home)))
    assert out.count("Hello from rank") == 16 and "#sign-in/" in out and "4 nodes:" in out
    quick_start = (ROOT / "docs/quick-start.md").read_text()
    assert all(f"$ {line}" in quick_start for line in typed if line.startswith("sudo drover"))
