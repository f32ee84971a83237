use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SYNTAX: Syntax<Vec<String>> = Syntax {
    usage: "",
    options: &[&[
        opt("-t, --time=TIME", "", |seen, value| add(seen, vec![format!("time {value}")])),
        opt("-H, --hold", "", |seen, _| add(seen, vec!["hold".into()])),
        opt("-K, --kill[=0|1]", "", |seen, value| add(seen, vec![format!("kill {value}")])),
    ]],
    unimplemented: &["time-min array/a"],
    variables: "",
    stops_at_operand: true,
    misuse_status: 255,
};

fn read(line: &str) -> Result<String, Failure> {
    let mut seen = Vec::new();
    let operands = SYNTAX.read(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), &mut seen)?;
    Ok(format!("{} | {}", seen.join(", "), operands.join(" ".as_ref()).display()))
}

#[test]
fn values_may_be_attached_or_follow() {
    for line in ["-H -t5 x", "-Ht 5 x", "--hol --time=5 x", "--hold --time 5 -- x"] {
        assert_eq!(read(line).unwrap(), "hold, time 5 | x", "{line}");
    }
    assert_eq!(read("-K 1 -t 2").unwrap(), "kill  | 1 -t 2");
    assert_eq!(read("-K1 --time -H").unwrap(), "kill 1, time -H | ");
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("--tiem=5", "unrecognized option '--tiem'; the nearest is '--time'"),
        ("--tim=5", "option '--tim' is ambiguous; possibilities: '--time' '--time-min'"),
        ("-a1-3", "option '--array' is not implemented in Drover"),
        ("-t", "option '--time' requires an argument"),
        ("--hold=no", "option '--hold' doesn't allow an argument"),
        ("-Hé", "invalid option -- 'é'"),
    ];
    for (line, message) in cases {
        assert_eq!(read(line), Err(Failure::new(message).with_status(255)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_follows_the_program_is_left_alone(rest in "[-tHKa=é ]{0,20}") {
        prop_assert_eq!(read(&format!("-H program {rest}")), Ok(format!("hold | program {rest}")));
    }

    #[test]
    fn any_line_is_read_or_is_a_misuse(line in "[-tHKaime=é ]{0,20}") {
        prop_assert!(read(&line).map_or_else(|failure| failure.status == 255, |_| true));
    }
}
