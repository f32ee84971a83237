"""`drover db`, and the deletion of old records."""

import contextlib
import shutil
import sqlite3

import pytest


def db(c, words, database=None):
    return f"drover db {words} --state-dir {c.home}/controller" + (f" --database {database}" if database else "")


@pytest.mark.slow
def test_a_restore_holds_the_backups_jobs_and_lets_later_ones_finish(local, database):
    c = local.up("--database", database)
    once = "echo $SLURM_JOB_ID >> ran"
    goes_on = c.running("-w node1", f"{once}; {c.GATE}; exit 3")
    ends = c.running("-w node2", f"{once}; until [ -e enough ]; do sleep 0.1; done")
    begins, waits = c.held("-w node3", f"{once}; {c.GATE}"), c.held("", once)
    assert c.out(db(c, "backup saved", database)) == "Wrote 4 jobs to saved.\n"
    assert (c.dir / "saved").stat().st_mode & 0o777 == 0o600
    c.write("enough", "")
    c.wait_state(ends, "COMPLETED")
    c.out(f"scontrol release {begins}")
    unknown = c.running("-w node4", f"{c.GATE}; touch finished")
    c.until(lambda: begins in c.read("ran").split())

    c.refused(db(c, "restore saved --force", database), "stop the controller first")
    c.kill("controller")
    c.refused(db(c, "restore saved", database), "--force replaces them")
    assert "The next job id is 6.\nHeld for review: 4 jobs" in c.out(db(c, "restore saved --force", database))
    c.up()
    c.shows("squeue -h -S i -o %i|%t|%r", ["1|R|None", "2|PD|JobHeldAdmin", "3|PD|JobHeldUser", "4|PD|JobHeldUser"])
    assert "restored from a backup" in c.out(f"drover why {ends}")
    assert f"restored from: {unknown}" in " ".join(c.out("drover why node4").split())
    c.refused(f"scontrol release {begins}", "still runs on node3")
    c.out(f"scontrol release {waits}")
    assert c.finished() == "6"

    c.open_gate()
    c.wait_acct(goes_on, "State,ExitCode", ["FAILED|3:0"])
    c.wait_file("finished")
    c.shows("sinfo -h -o %t", ["idle"])
    c.until(
        lambda: f"job {unknown} started after the backup was taken, and has ended with 0:0" in c.out("drover events")
    )
    c.wait_state(waits, "COMPLETED")
    assert sorted(c.read("ran").split()) == ["1", "2", "3", "4"]


def test_a_backup_brings_back_a_controller_that_has_lost_everything(c):
    job = c.held()
    c.out(db(c, "backup saved"))
    c.held()
    c.kill("controller")
    shutil.rmtree(c.home / "controller")
    assert "The next job id is 2000000." in c.out(db(c, "restore saved"))
    c.up()
    assert (c.queued(), c.finished("-N4")) == ([job], "2000000")


def test_what_is_no_backup_is_neither_restored_nor_overwritten(c):
    c.out(db(c, "backup saved"))
    c.out(db(c, "backup saved"))
    c.refused(db(c, f"backup {c.home}/controller/state.db"), "is no backup")
    c.refused(db(c, "backup missing/saved"), "No such file")
    c.refused("drover db backup saved --state-dir nowhere", "nowhere/state.db: No such file")
    (c.dir / "cut").write_bytes((c.dir / "saved").read_bytes()[:-20_000])
    c.write("text", "not a database, and long enough to have a header " * 9)
    for file, words in {"cut": "malformed", "text": "not a database", "missing": "No such file"}.items():
        c.refused(f"drover db restore {file} --state-dir elsewhere", words)
    assert c.files() == ["cut", "saved", "text"]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_cluster_moves_from_sqlite_to_postgres_under_its_jobs(c, database):
    c.out("sacctmgr -i add account lab")
    ended, running, held = c.finished(), c.running("-N2", f"{c.GATE}; exit 3"), c.held("", "echo kept")
    c.refused(db(c, f"copy {database}"), "in use by process")
    c.kill("controller")
    assert c.out(db(c, f"copy {database}")).startswith("Copied 3 jobs.")
    (c.home / "controller/state.db").unlink()
    c.up("--database", database)
    c.open_gate()
    c.out(f"scontrol release {held}")
    assert (c.output(held), c.attempts(ended, "State"), c.finished()) == ("kept\n", ["COMPLETED"], "4")
    c.wait_acct(running, "State,ExitCode", ["FAILED|3:0"])
    assert "lab" in c.out("sacctmgr -nP show account") and c.out("sacctmgr -i add account office")


def test_records_go_when_they_are_older_than_the_site_keeps_them(local):
    c = local.up("--nodes", "1", config="keep_jobs = '1d'\nkeep_audit = '1d'")
    old, young, waiting = c.finished("", "true old"), c.finished(), c.held()
    c.kill("controller")
    with contextlib.closing(sqlite3.connect(c.home / "controller/state.db", isolation_level=None)) as database:
        database.execute(f"UPDATE jobs SET ended_at = 1000 WHERE id = {old}")
        database.execute("UPDATE audit SET happened_at = 1000")
        c.up()
        left = "SELECT (SELECT count(*) FROM audit), count(*) FROM contents WHERE instr(content, 'true old')"
        c.becomes(lambda: database.execute(left).fetchone(), (0, 0))
    assert c.lines(f"sacct -X -n -P -j {old},{young},{waiting} -o JobID") == [young, waiting]


@pytest.mark.slow
def test_a_script_goes_on_with_its_steps_after_a_restore(c):
    steps = [f"srun sh -c 'touch {name}; until [ -e {name}.over ]; do sleep 0.1; done'" for name in "ab"]
    job = c.running("", " && ".join([*steps, "srun touch c"]))
    c.wait_file("a")
    c.out(db(c, "backup saved"))
    c.write("a.over", "")
    c.wait_file("b")
    c.kill("controller")
    c.out(db(c, "restore saved --force"))
    c.up()
    c.write("b.over", "")
    c.wait_state(job, "COMPLETED")
    assert c.read("c") == ""


def test_a_damaged_database_is_named_and_not_the_backup(c):
    c.out(db(c, "backup saved"))
    c.kill("controller")
    for file in c.home.glob("controller/state.db*"):
        file.write_text("no database " * 100)
    c.refused(db(c, "restore saved --force"), "state.db cannot be read")
