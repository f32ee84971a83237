"""Hosts in network namespaces of their own, on one switch. Nothing of it touches this machine's network."""

import contextlib
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

IS_ROOT = os.getuid() == 0
# Others own the namespaces as the root of a user namespace, and become themselves again to run the daemons.
JOIN_OWNER = [] if IS_ROOT else ["--user", "--preserve-credentials"]
AS_SELF = [] if IS_ROOT else ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
NOWHERE = "02:00:00:00:00:00"


def hold_namespace(*command):
    """The process lasts until its standard input closes."""
    holder = subprocess.Popen(
        [*command, "--net", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert holder.stdout.readline() == b"\n", "cannot make a network namespace"
    return holder


class Network:
    def __init__(self, hosts):
        self.holders = {"switch": hold_namespace("unshare", *([] if IS_ROOT else ["--map-root-user"]))}
        self.addresses = {host: f"10.79.0.{number}" for number, host in enumerate(hosts, 1)}
        self.cuts = Counter()
        self.ip("switch", "link add switch up type bridge")
        for host, address in self.addresses.items():
            self.holders[host] = hold_namespace(*self.as_owner("switch"), "unshare")
            self.ip("switch", f"link add {host} up master switch type veth peer eth0 netns {self.holders[host].pid}")
            self.ip(host, "link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")

    def as_owner(self, host):
        return ["nsenter", f"--target={self.holders[host].pid}", "--net", *JOIN_OWNER]

    def enter(self, host):
        """The words that run a command on the host."""
        return [*self.as_owner(host), *AS_SELF]

    def ip(self, host, *commands):
        subprocess.run([*self.as_owner(host), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    @contextlib.contextmanager
    def partition(self, inside, outside=None, ways=("in", "out")):
        """Packets vanish without a word, because they are addressed to a network card that is not there."""
        pairs = [(one, other) for one in inside for other in outside or self.addresses if other not in inside]
        pairs = [pair if way == "out" else pair[::-1] for pair in pairs for way in ways]
        self.change(pairs, 1)
        try:
            yield
        finally:
            self.change(pairs, -1)

    def change(self, pairs, step):
        commands = {sender: [] for sender, _ in pairs}
        for sender, receiver in pairs:
            self.cuts[sender, receiver] += step
            neighbour = f"{self.addresses[receiver]} dev eth0"
            is_cut = self.cuts[sender, receiver] > 0
            commands[sender].append(
                f"neigh replace {neighbour} lladdr {NOWHERE}" if is_cut else f"neigh del {neighbour}"
            )
        for sender, lines in commands.items():
            self.ip(sender, *lines)

    def processes(self, host):
        own, found = os.readlink(f"/proc/{self.holders[host].pid}/ns/net"), set()
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                found |= {int(entry.name)} if os.readlink(entry / "ns/net") == own else set()
        return found - {self.holders[host].pid}

    def cut_power(self, host):
        """All stop before any dies, so that none sees another's end."""
        stopped = set()
        while new := self.processes(host) - stopped:
            send(new, signal.SIGSTOP)
            stopped |= new
        send(stopped, signal.SIGKILL)

    def close(self):
        for host, holder in self.holders.items():
            self.cut_power(host)
            holder.communicate()


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
