"""What is generated from the parsers, the links to Slurm's names, and the manual's own links."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_command_has_a_manual_page_with_all_its_options(local):
    c = local
    c.out("drover link bin")
    c.out("drover generate manual man")
    pages = {page.stem for page in (c.dir / "man").iterdir()}
    assert {"drover", "drover-local-up", "drover-doctor"} <= pages and "drover-spawner" not in pages
    for command in (c.dir / "bin").iterdir():
        shown = c.run(f"man --warnings -l man/drover-{command.name}.1", env={"MANWIDTH": "300", "LC_ALL": "C"})
        options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", c.out(f"{command} --help").partition("\nRefused")[0], re.M)
        assert shown.err == "" and options and [it for it in options if it not in shown.out] == [], command


def test_bash_completes_commands_and_options(local):
    def completions(line):
        words = line.split()
        script = f"""
            source <(drover generate completions bash); COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}
            $(complete -p {words[0]} | sed 's/.*-F //; s/ .*//') {words[0]} {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}"
        """
        return local.out("bash -c", script).split()

    assert completions("drover doc") == ["doctor"] and completions("drover logs --fo") == ["--follow"]
    assert completions("sbatch --job-n") == completions("drover sbatch --job-n") == ["--job-name"]
    assert "#compdef srun" in local.out("drover generate completions zsh srun")
    local.refused("drover generate completions fish qsub", "no such command")


def test_links_never_replace_or_hide_slurms(local):
    c = local
    (c.dir / "slurm").mkdir(), (c.dir / "ahead").mkdir()
    c.write("slurm/squeue", "#!/bin/sh\n", executable=True)
    path = {"PATH": f"{c.dir}/ahead:{c.dir}/slurm:{c.env['PATH']}"}
    for directory in ("slurm", "ahead"):
        c.refused(f"drover link {directory}", "squeue is not Drover's", env=path)
    c.out("drover link --remove slurm")
    assert c.files("slurm/*") + c.files("ahead/*") in (["squeue"], ["slurm/squeue"])
    c.out("drover link apart", env=path)
    assert "drover" in c.out("apart/sbatch --version")
    c.out("drover link --remove apart")
    assert c.files("apart/*") == []


def test_job_ids_can_be_kept_apart_from_slurms(local):
    c = local.up(config="first_job_id = 70000000")
    assert [c.finished(), c.submit()] == ["70000000", "70000001"]
    c.write("drover.toml", "first_job_id = 5")
    c.out("scontrol reconfigure")
    assert c.submit() == "70000002"


def test_the_settings_for_lost_nodes_and_old_records_are_shown(local):
    c = local.up("--nodes", "1", config="assume_stopped_after = 'never'\nkeep_jobs = '2h'")
    shown = dict(re.findall(r"^(\w+) += (.*)", c.out("scontrol show config"), re.M))
    assert [shown[key] for key in ("AssumeStoppedAfter", "KeepJobs", "KeepAudit")] == ["NEVER", "7200 sec", "FOREVER"]


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
