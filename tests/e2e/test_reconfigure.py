"""Which file `scontrol reconfigure` reads, and what becomes of the jobs that a new file leaves stranded."""


def setting(c, name):
    return " ".join(c.table("scontrol show config", name)[1][2:])


def test_a_controller_reads_all_its_files_again(local):
    c = local
    c.write("site.toml", 'cluster = "lab"\nkill_wait = "5s"')
    c.write("more.toml", "max_array_size = 10")
    c.env["PATH"] = f"{c.home}/controller/bin:{c.env['PATH']}"
    c.spawn(
        f"drover controller --state-dir {c.home}/controller --listen 127.0.0.1:0 --config site.toml --config more.toml"
    )
    c.until(lambda: (c.home / "controller/gateway.sock").exists())
    assert setting(c, "KillWait") == "5 sec"

    c.write("site.toml", '\ufeffcluster = "lab"\r\nkill_wait = "6s"\r\n')
    c.write("more.toml", f'database = "sqlite://{c.dir}/other.db"')
    result = c.run("scontrol reconfigure")
    assert result.rc == 0 and "database takes effect when the controller restarts" in result.err
    assert (setting(c, "KillWait"), setting(c, "MaxArraySize")) == ("6 sec", "1000001")

    c.write("site.toml", 'kill_wait = "7s"')
    for text, words in {
        "\nrequeu = false": "more.toml: line 2: unknown key 'requeu'",
        'administrators = ["no-such-user"]': "there is no user 'no-such-user'",
    }.items():
        c.write("more.toml", text)
        assert "the old settings stay" in c.refused("scontrol reconfigure", words).err
    (c.dir / "more.toml").unlink()
    c.refused("scontrol reconfigure", "cannot read more.toml")
    assert setting(c, "KillWait") == "6 sec"


def test_a_local_cluster_follows_the_file_that_it_was_given(local):
    c = local.up(config='kill_wait = "5s"')
    c.write("drover.toml", "kill_wait = 6s")
    c.refused("scontrol reconfigure", f"{c.dir}/drover.toml: line 1")

    c.write("drover.toml", 'kill_wait = "6s"')
    assert "scontrol reconfigure" in c.run(f"drover local up --dir {c.home} --config drover.toml").err
    c.write("drover.toml", 'kill_wait = "7s"')
    c.kill("controller")
    assert c.run(f"drover local up --dir {c.home}").err == ""
    assert setting(c, "KillWait") == "7 sec"

    (c.dir / "drover.toml").unlink()
    c.kill("controller")
    assert "drover.toml is gone" in c.run(f"drover local up --dir {c.home}").err
    assert setting(c, "KillWait") == "7 sec"


def test_a_configuration_may_come_from_a_pipe(local):
    local.out(f"drover local up --dir {local.home} --nodes 1 --config /dev/stdin", stdin='kill_wait = "5s"')
    local.out("scontrol reconfigure")
    assert setting(local, "KillWait") == "5 sec"


def test_jobs_outlast_their_partition_and_licence(local):
    config = '[licenses]\nsolver = 1\n[partition.extra]\nnodes = "node1"\n'
    c = local.up(config=config)
    running = c.running("-p extra -L solver --exclusive", c.GATE)
    homeless, unlicensed = c.submit("-p extra"), c.submit("-L solver")
    c.write("drover.toml", "")
    c.out("scontrol reconfigure")
    c.open_gate()
    c.wait_state(running, "COMPLETED")
    c.wait_pending(homeless, "PartitionConfig")
    c.wait_pending(unlicensed, "Licenses")
    c.write("drover.toml", config)
    c.out("scontrol reconfigure")
    c.wait_state(homeless, "COMPLETED")
    c.wait_state(unlicensed, "COMPLETED")


def test_what_names_nothing_gets_a_warning(local):
    def logged():
        return (local.home / "log/controller.log").read_text()

    c = local.up(
        config='task_epilog = "/no/such/hook"\n[features]\nbig = "nod[1-2]"\nsome = "node[4-9]"\n'
        '[node.node9]\nweight = 2\n[partition.main]\n[partition.far]\nnodes = "gpu[1-2]"\n'
    )
    assert "task_epilog: there is no executable file" in logged() and "never joined" not in logged()
    result = c.run("scontrol reconfigure")
    subjects = [line.split()[2] for line in result.err.splitlines()]
    assert (result.rc, subjects) == (0, ["task_epilog:", "partition.far", "features.big", 'node."node9"'])
    c.kill("controller")
    c.up()
    assert "partition.far names only nodes that have never joined: gpu[1-2]" in logged()
