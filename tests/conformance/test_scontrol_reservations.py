"""scontrol: reservations, their flags, and what they do to jobs."""

import re

import pytest

NOW = "StartTime=now Duration=30"


def reservation(c, name):
    (record,) = c.show(f"reservation {name}")
    return record


def test_a_reservation_is_named_after_its_user_if_need_be(c):
    answer = c.out(f"scontrol create res Users={c.user} {NOW} NodeCnt=2")
    name = answer.split()[-1]
    c.afterwards(f"scontrol delete Reservation={name}")
    assert re.fullmatch(rf"Reservation created: {c.user}_\d+\n", answer)
    c.has(reservation(c, name), NodeCnt="2", State="ACTIVE", PartitionName="main")


def test_bad_reservations_are_refused_with_their_cause(c):
    who = f"Users={c.user}"
    for settings, message in {
        f"{who} Duration=5 Nodes=node1": "A start time must be given",
        f"{who} StartTime=now Nodes=node1": "An end time or duration must be given",
        f"{NOW} Nodes=node1": "Either Users/Groups and/or Accounts must be specified",
        f"{who} {NOW}": "must be specified",
        f"Users=no-such-user {NOW} Nodes=node1": "Invalid user id",
        f"{who} {NOW} Nodes=node9": "Error creating the reservation: Invalid node name specified",
        f"{who} StartTime=2020-01-01 Duration=5 Nodes=node1": "Invalid time specified",
        f"{who} {NOW} Nodes=node1 Flags=frob": "frob",
        f"{who} {NOW} Nodes=node1 Frob=1": "Frob",
    }.items():
        c.refused(f"scontrol create reservation {settings}", message)
    c.refused("scontrol update Reservation=nothing Duration=5", "Requested reservation is invalid")
    c.refused("scontrol delete Reservation=nothing", "Requested reservation is invalid")
    assert c.show("reservation") == []


def test_update(c):
    c.reserve("later", "StartTime=2037-01-02T03:00 EndTime=2037-01-02T04:00 Nodes=node1")
    assert c.out("scontrol update Reservation=later Duration=120 Nodes=node[2-3]") == "Reservation updated.\n"
    c.has(reservation(c, "later"), EndTime="2037-01-02T05:00:00", Nodes="node[2-3]", NodeCnt="2")
    c.out("scontrol update Reservation=later StartTime=2037-01-03T03:00 Users+=nobody Flags+=IGNORE_JOBS")
    record = reservation(c, "later")
    c.has(record, EndTime="2037-01-03T05:00:00", Flags="IGNORE_JOBS,SPEC_NODES")
    assert sorted(record["Users"].split(",")) == sorted([c.user, "nobody"])
    c.out("scontrol update Reservation=later Users-=nobody Flags-=IGNORE_JOBS")
    c.has(reservation(c, "later"), Users=c.user, Flags="SPEC_NODES")


def test_all_nodes_for_maintenance(c):
    c.reserve("work", "StartTime=2037-01-02 Duration=UNLIMITED Nodes=ALL Flags=maint,ignore_jobs")
    record = reservation(c, "work")
    c.has(record, Nodes="node[1-4]", Duration="365-00:00:00", Flags="MAINT,IGNORE_JOBS,SPEC_NODES,ALL_NODES")


@pytest.mark.parametrize(("flags", "state"), [("", "IDLE+RESERVED"), ("Flags=MAINT", "IDLE+MAINTENANCE+RESERVED")])
def test_nodes_show_an_active_reservation(c, flags, state):
    c.reserve("mine", f"{NOW} Nodes=node2 {flags}")
    c.becomes(lambda: c.node("node2")["State"], state)


def test_reservations_overlap_only_when_told_to(c):
    c.reserve("first", f"{NOW} Nodes=node[1-2]")
    again = f"scontrol create reservation Users={c.user} {NOW}"
    c.refused(f"{again} Nodes=node2", "Requested reservation overlaps with another reservation")
    c.refused(f"{again} ReservationName=first Nodes=node4", "Duplicate reservation name")
    c.reserve("counted", f"{NOW} NodeCnt=2")
    c.has(reservation(c, "counted"), Nodes="node[3-4]")
    c.reserve("afterwards", "StartTime=now+1hour Duration=5 Nodes=node2")
    c.reserve("shared", f"{NOW} Nodes=node2 Flags=OVERLAP")


def test_busy_nodes_are_reserved_only_when_told_to(c):
    job = c.running("-w node1 -t 10")
    c.refused(f"scontrol create reservation Users={c.user} {NOW} Nodes=node1", "Requested nodes are busy")
    c.reserve("after", "StartTime=now+1hour Duration=5 Nodes=node1")
    c.reserve("anyway", f"{NOW} Nodes=node1 Flags=IGNORE_JOBS")
    assert c.state(job) == "RUNNING"


def test_only_jobs_that_end_in_time_start_before_a_reservation(c):
    c.reserve("work", "StartTime=now+1hour Duration=60 Nodes=ALL Flags=MAINT")
    long = c.submit("-t 120")
    c.finished("-t 5")
    c.until(lambda: c.queue(long, "%T %r"), lambda text: text.startswith("PENDING ReqNodeNotAvail"))
    c.out("scontrol delete Reservation=work")
    c.wait_state(long, "COMPLETED")


def test_a_job_waits_for_its_reservation_and_keeps_it_from_being_deleted(c):
    c.reserve("later", "StartTime=now+1hour Duration=30 Nodes=node3")
    job = c.submit("--reservation=later -t 5", "printenv SLURMD_NODENAME")
    c.wait_pending(job, "Reservation")
    c.has(c.job(job), Reservation="later")
    c.refused("scontrol delete Reservation=later", "Requested reservation is in use")
    c.out("scontrol update Reservation=later StartTime=now")
    # Slurm waits for the old start unless it is told this. Elsewhere the job may be over already.
    c.run(f"scontrol update JobId={job} StartTime=now")
    assert c.output(job) == "node3\n"


def test_a_pending_job_can_join_a_reservation(c):
    c.reserve("mine", f"{NOW} Nodes=node3")
    job = c.held("-t 5", "printenv SLURMD_NODENAME")
    c.out(f"scontrol update JobId={job} ReservationName=mine")
    c.out(f"scontrol release {job}")
    assert c.output(job) == "node3\n"


def test_others_are_kept_out(c):
    c.afterwards("scontrol delete Reservation=theirs")
    c.out(f"scontrol create Reservation=theirs Users=nobody {NOW} Nodes=node1")
    c.refused("sbatch --reservation=theirs --wrap true", "Access denied to requested reservation")
    c.refused("sbatch --reservation=nothing --wrap true", "Requested reservation is invalid")
