"""A real reboot of an emulated machine."""

import pytest

# The test is the BMC: the program only asks it to cycle the power.
PROGRAM = "#!/bin/sh\ntouch /shared/rebooting\n"


@pytest.mark.long
def test_a_node_reboots_once_its_job_has_ended_and_then_serves(lab):
    (lab.shared / "cycle").write_text(PROGRAM)
    (lab.shared / "cycle").chmod(0o755)
    with lab.configured("[health.reboot]\nprogram = '/shared/cycle'\n"):
        lab.refused("scontrol reboot node3", "only an administrator", user="alice")
        lab.refused("scontrol reboot node3", "accepted only on the controller's host", node=3)
        boot_id = lab.lines("cat /proc/sys/kernel/random/boot_id", node=3)
        job = lab.submit("-w node3 --no-requeue", "until [ -e enough ]; do sleep 1; done")
        lab.shows(f"squeue -h -j {job} -o %T", ["RUNNING"])
        lab.lines("scontrol reboot ASAP node3")
        assert lab.lines("sinfo -h -n node3 -o %t") == ["drng@"]
        # A guest has no disk, so this keeps the agent's key across the reboot.
        lab.lines("tar -C / -cf node3.tar --warning=none --exclude=spool var/lib/drover && touch enough", node=3)

        lab.until(lambda: (lab.shared / "rebooting").exists())
        assert lab.lines("sinfo -h -n node3 -o %t") == ["boot^"]
        lab.vm("crash", 3)
        lab.vm("boot", 3)
        lab.prepare(3)
        lab.lines("tar -C / -xf node3.tar", node=3)
        lab.start_agent(3, lab.lines("drover token")[0])
        lab.shows("sinfo -h -o '%N %t'", ["node[1-3] idle"])
        assert lab.lines("srun -w node3 cat /proc/sys/kernel/random/boot_id") != boot_id
        assert lab.lines(f"sacct -X -n -P -j {job} -o State") == ["COMPLETED"]
