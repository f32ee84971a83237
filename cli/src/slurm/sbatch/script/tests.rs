use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::SYNTAX;
use super::*;

const CLEAN: &str = "#!/bin/sh -e\n#SBATCH -J 'two words' # why not\n\n#SBATCH\t--time=5 -N2\necho hi\n";

#[derive(Debug, PartialEq)]
struct Reading {
    text: Vec<u8>,
    options: JobOptions,
    warnings: Vec<String>,
}

fn read(text: impl AsRef<[u8]>) -> Result<Reading, String> {
    let mut options = JobOptions::default();
    let script = Script::read(text.as_ref(), "job.sh").map_err(|failure| failure.message)?;
    let remarks = directives::apply(&script, &SYNTAX, &mut options).map_err(|failure| failure.message)?;
    Ok(Reading { text: script.text, options, warnings: remarks.warnings })
}

/// `lines` start at line 2.
fn read_header(lines: &str) -> Result<Reading, String> {
    read(format!("#!/bin/sh\n{lines}\ntrue\n"))
}

fn options(lines: &str) -> JobOptions {
    read_header(lines).unwrap().options
}

#[test]
fn a_script_as_editors_save_it_is_the_clean_one() {
    assert_eq!(read(CLEAN).unwrap().options.name.as_deref(), Some("two words"));
    let saved = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("\r\n \u{a0}\n{CLEAN}"),
        CLEAN.replace("sh -e", "sh\u{a0}-e"),
    ];
    for saved in saved {
        assert_eq!(read(&saved), read(CLEAN), "{saved:?}");
    }
}

#[test]
fn odd_spaces_and_comments_change_no_option() {
    for lines in ["#SBATCH\u{a0}-t\u{202f}5\u{a0}", "\u{a0}\n#SBATCH -t\u{200b} 5", "#SBATCH-t 5# it's \u{2013} fine"] {
        let reading = read_header(lines).unwrap();
        assert_eq!((reading.options, reading.warnings), (options("#SBATCH -t 5"), vec![]), "{lines:?}");
    }
    assert_eq!(read(b"#!/bin/sh\n#SBATCH -t 5 # f\xfcnf\n").unwrap().options, options("#SBATCH -t 5"));
}

#[test]
fn an_error_names_the_line_and_the_likely_meaning() {
    let cases = [
        ("\u{2013}N 2", "-N 2"),
        ("\u{2014}time=5 \u{2013}nodes=2", "--time=5 --nodes=2"),
        ("-\u{2013}job\u{2011}name=a", "--job-name=a"),
        ("--time=1\u{2013}00", "--time=1-00"),
        ("-J \u{201c}a b\u{201d}", "-J \"a b\""),
        ("--mem=6 G", "--mem=6G"),
        ("--time0:01:00", "--time=0:01:00"),
        ("--time = 5", "--time=5"),
        ("--time= 5", "--time=5"),
        ("--time==5", "--time=5"),
        ("--time=5;", "--time=5"),
        ("-t=5", "-t 5"),
        ("-t = 5", "-t 5"),
        ("time=5", "--time=5"),
        ("-time=5", "--time=5"),
        ("---time=5", "--time=5"),
        ("-- time=5", "--time=5"),
        ("--N 2", "-N 2"),
        ("--Job_Name=a", "--job-name=a"),
        ("--nice 5", "--nice=5"),
        ("--mem=1.5G", "--mem=1536M"),
        ("-t 2h", "-t 02:00:00"),
        ("--gres=GPU:1", "--gres=gpu:1"),
        ("-J my job", "-J \"my job\""),
        ("--comment=a\\ b", "--comment=\"a b\""),
    ];
    for (typed, meant) in cases {
        let error = read_header(&format!("#SBATCH {typed}")).unwrap_err();
        assert!(error.starts_with("job.sh, line 2: "), "{error}");
        assert!(error.ends_with(&format!("; did you mean '#SBATCH {meant}'?")), "{typed}: {error}");
    }
}

#[test]
fn other_errors_name_their_cause() {
    let cases: [(&[u8], &str); 14] = [
        (b"\n#!/bin/sh\n#SBATCH --tme=5", "job.sh, line 3: unrecognized option '--tme'; the nearest is '--time'"),
        (b"#!/bin/sh\n#SBATCH --help", "line 2: --help and --version belong on the command line"),
        (b"#!/bin/sh\n#SBATCH --wrap=true", "line 2: --wrap belongs on the command line"),
        (b"#!/bin/sh\n#SBATCH -J it's", "line 2: Unmatched ': close the quote, or write \\'"),
        (b"#!/bin/sh\n#SBATCH -t 5 minutes", "line 2: Invalid directive found in batch script: minutes"),
        (b"#!/bin/sh\n#SBATCH -J caf\xe9", "line 2: the directive is not valid UTF-8"),
        (b"#!/bin/sh\n#SBATCH HetJob", "line 2: heterogeneous jobs are not implemented"),
        (b"#!/bin/sh\n#SBATCH --mem=1\n#SBATCH --mem-per-cpu=1", "line 3: --mem, --mem-per-cpu, and --mem-per-gpu are"),
        (b"#!/bin/sh\n#SBATCH --array=1-$N", "'$N' is not expanded in a directive"),
        (b"#!/bin/sh\n#SBATCH --name=a", "the nearest is '--job-name'"),
        (b"#!/bin/sh\n#BSUB -R span", "line 2: '-R' has no counterpart in sbatch; write this #BSUB line with"),
        (b"# Mine\n\n#!/bin/sh\n", "job.sh, line 3: move this #! line to the top"),
        (b"!#/bin/bash\n", "job.sh, line 1: did you mean '#!/bin/bash'?"),
        (b"\xff\xfe#\0!\0", "UTF-16"),
    ];
    for (text, message) in cases {
        let error = read(text).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn what_slurm_would_run_gets_a_warning() {
    let cases = [
        ("#SBTACH -t 5", "line 2: '#SBTACH' only starts a comment; did you mean '#SBATCH'?"),
        ("#sbatch -t 5", "line 2: '#sbatch' only starts a comment"),
        ("# SBATCH -t 5", "line 2: '# SBATCH' only starts a comment"),
        ("#!SBATCH -t 5", "line 2: '#!SBATCH' only starts a comment"),
        ("\t#SBATCH -t 5", "line 2: an indented #SBATCH is only a comment"),
        ("SBATCH -t 5", "line 2: SBATCH without its # is a command"),
        ("#SLURM -t 5", "line 2: #SLURM is an old spelling"),
        ("#SBATCH -J a#b", "line 2: '#b' is a comment"),
        ("#SBATCH -J \u{201c}a\u{201d}", "line 2: '\u{201c}' is a curly quote"),
        ("#SBATCH -o ~/log", "line 2: '~' is not expanded in a directive"),
        ("#SBATCH -o logs/${USER}.out", "line 2: '${USER}' is not expanded in a directive"),
        ("#SBATCH -J=a", "did you mean '#SBATCH -J a'?"),
        ("#SBATCH --job-name =a", "did you mean '#SBATCH --job-name=a'?"),
        ("#SBATCH -output=log", "did you mean '#SBATCH --output=log'?"),
        ("#SBATCH -exclusive", "did you mean '#SBATCH --exclusive'?"),
        ("cd\n\n#SBATCH -t 5\n#SBATCH -N 2", "line 4: #SBATCH after the first command has no effect; move it and 1"),
        ("#PBS -N a", "line 2: #PBS is read as '#SBATCH --job-name=a'"),
        ("#PBS -j oe -V", "line 2: '#PBS -j oe -V' has no effect"),
    ];
    for (lines, message) in cases {
        let warnings = read_header(lines).unwrap().warnings;
        assert!(matches!(&warnings[..], [warning] if warning.contains(message)), "{lines}: {warnings:?}");
    }
}

#[test]
fn disabled_lines_and_prose_get_none() {
    let lines = [
        "##SBATCH -t 5",
        "# #SBATCH -t 5",
        "#BATCH -t 5",
        "#CBATCH -t 5",
        "#XSBATCH -t 5",
        "##PBS -N a",
        "# SBATCH options - see below",
        "# SBATCH ------",
        "# sbatch -p gpu job.sh",
        "#SLURM_JOB_ID names the folder",
        "#SBATCH -pmain -Jexc --comment='a \u{2013} b'",
        "sbatch <<END\n#SBATCH -t 5\nEND",
    ];
    for lines in lines {
        assert_eq!(read_header(lines).unwrap().warnings, [""; 0], "{lines}");
    }
}

#[test]
fn other_schedulers_lines_are_translated_unless_ignored() {
    let cases = [
        ("#SBATCH -J b\n#PBS -Na -l walltime=1:00:00,mem=2gb", "-J a -t 60 --mem=2G"),
        ("#PBS -l nodes=2:ppn=3:gpus=1 -q long -h", "-N 2 -n 6 --gres=gpu:1 -p long -H"),
        ("#PBS -N a\n#BSUB -W 1:30 -n 2,3 -x -cwd /tmp", "-t 90 -n 3 --exclusive -D /tmp"),
        ("#PBS -N a -Z\n#SBATCH --ignore-pbs", "--ignore-pbs"),
    ];
    for (lines, meant) in cases {
        assert_eq!(options(lines), options(&format!("#SBATCH {meant}")), "{lines}");
    }
}

#[test]
fn an_endless_script_is_refused() {
    assert!(Script::read(std::io::repeat(b'#'), "").err().unwrap().message.contains("longer than the limit"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn joined_words_split_into_the_same(texts in prop::collection::vec("[-=a#'\"\\\\ é\u{a0}\u{200b}]{0,8}", 0..5)) {
        let line = words::join(&texts);
        prop_assert_eq!(words::split(&line).unwrap().words.into_iter().map(|word| word.text).collect::<Vec<_>>(), texts);
    }

    #[test]
    fn a_suggestion_can_be_pasted_in(typed in "(-|--|\u{2013}|=| |'|#|:|\\\\|t|J|time|mem|5|G|é){0,8}") {
        if let Err(error) = read_header(&format!("#SBATCH {typed}"))
            && let Some((_, suggestion)) = error.split_once("did you mean '")
        {
            prop_assert!(read_header(&suggestion[..suggestion.len() - 2]).is_ok(), "{}", error);
        }
    }

    #[test]
    fn what_is_accepted_starts_with_its_interpreter(
        text in "(#|!|#SBATCH|#PBS -|#BSUB -|l|nodes=|:|2| |\r|\n|é|'|-t){0,12}",
    ) {
        let saved = format!("\n#!{text}");
        prop_assert!(read(saved).map_or(true, |reading| reading.text.starts_with(b"#!")));
    }
}
