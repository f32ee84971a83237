"""How sbatch splits a directive into words, and which lines it takes for directives."""

import pytest


def script(*lines):
    return "\n".join(["#!/bin/sh", *lines, "true", ""])


def test_quotes_backslashes_and_comments(c):
    names = {
        "a#b": "a",
        r"a\#b": "a#b",
        '"a#b"': "a#b",
        r"'a\b'": "ab",
        r"'a\'b'": "a'b",
        r'"a\"b"': 'a"b',
        r"a\\b": "a\\b",
        'a"b c"d': "ab cd",
        '"it\'s"': "it's",
        "a # it's": "a",
        "a \\": "a",
        "a;": "a;",
        "=a": "=a",
    }
    seen = {typed: c.queue(c.sbatch("-H", stdin=script(f"#SBATCH -J {typed}")), "%j") for typed in names}
    assert seen == names


def test_the_marker_needs_no_space_and_no_options(c):
    job = c.sbatch("-H", stdin=script("#SBATCH", "#SBATCH #-t 9", "#SBATCH-J tight", "#SLURM -t 4"))
    assert c.queue(job, "%j %l") == "tight 4:00"


@pytest.mark.parametrize(
    "line", ["#SBATCH --mem=6 G", "#SBATCH time=5", "#SBATCH \u2013N 2", r"#SBATCH -J a\ b", "#SBATCHX"]
)
def test_a_stray_word_is_refused(c, line):
    c.refused("sbatch", "Invalid directive found in batch script", rc=255, stdin=script(line))


def test_an_open_quote_is_refused_with_its_line(c):
    c.refused("sbatch", "line 3: Unmatched", stdin=script("#SBATCH -t 5", "#SBATCH -J it's"))


def test_pbs_lines_overrule_sbatch_lines(c):
    text = script("#PBS -N pbs -j oe", "#PBS -l nodes=2:ppn=3,walltime=0:07:00", "#PBS -l mem=1gb", "#SBATCH -J own")
    assert c.queue(c.sbatch("-H", stdin=text), "%j %D %C %l %m") == "pbs 2 6 7:00 1G"
    assert c.queue(c.sbatch("-H -J line", stdin=text), "%j %D") == "line 2"
    assert c.queue(c.sbatch("-H --ignore-pbs", stdin=text), "%j %D") == "own 1"


def test_bsub_lines_are_read_in_place_of_pbs_lines(c):
    job = c.sbatch("-H", stdin=script("#PBS -N pbs", "#BSUB -W 5", "#BSUB -n 2,3"))
    assert c.queue(job, "%j %l %C") == "sbatch 5:00 3"
