use proptest::prelude::*;

use super::*;
use crate::TimeLimit;

const SAMPLE: &str = r#"cluster = "lab"
database = "sqlite:///var/lib/drover/state.db"

[partition.short]
nodes = "node[1-2]"
max_time = 30

[partition.long]
nodes = "node[1-4]"
default = true
max_time = "2-00:00:00"

[features]
big = "node4"

[health]
quiet_period = "90s"
"#;

fn read(text: &str) -> Result<Config, String> {
    Config::default().with_file(text).map_err(|error| error.to_string())
}

#[test]
fn a_file_replaces_the_built_in_partition() {
    let config = read(SAMPLE).unwrap();
    let partitions: Vec<_> = config.partitions.iter().map(|p| (p.name.as_str(), p.is_default, p.max_time)).collect();
    assert_eq!(partitions, [("short", false, TimeLimit::Minutes(30)), ("long", true, TimeLimit::Minutes(2880))]);
    assert_eq!(config.settings_of(&"node4".parse().unwrap()).features, ["big"]);
    assert_eq!(config.health.quiet_period, Duration::from_secs(90));
}

#[test]
fn an_empty_file_changes_nothing() {
    assert_eq!(read(""), Ok(Config::default()));
    assert_eq!(read("default_memory_per_cpu = 0"), Ok(Config::default()));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    assert_eq!(read(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), read(SAMPLE));
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let cases = [
        ("\nclustr = \"a\"", "line 2: unknown key 'clustr'; the nearest known key is 'cluster'"),
        (
            "[health]\n\nquiet_perod = \"5m\"",
            "line 3: unknown key 'quiet_perod'; the nearest known key is 'quiet_period'",
        ),
        ("[health]\nquiet_period = 5", "line 2: '5' is not a duration with a unit"),
        ("[partition.a]\nnodes = \"n[1-\"", "line 2: 'n[1-' is not a host list"),
        ("[partition.a]\ndefault = true\n[partition.b]\ndefault = true", "line 3: both a and b are the default"),
        ("[partition.a]\nmax_time = 5\ndefault_time = 6", "line 1: the default_time of a is above"),
        ("patience = \"1s\"", "line 1: the patience with a silent node must be at least 6s"),
        ("database = \"mysql://u:secret@h\"", "line 1: the database must be a URL"),
        ("submit_filter_timeout = '1m'", "line 1: commands wait for a submit filter for at most 15s"),
        ("cluster = true", "line 1: expected text in quotes"),
    ];
    for (text, start) in cases {
        let error = read(text).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn the_manuals_example_can_be_read() {
    let manual = include_str!("../../../docs/cluster.md");
    read(manual.split("```toml").nth(1).unwrap().split("```").next().unwrap()).unwrap();
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_file_is_refused_or_has_one_default_partition(
        at in 0..SAMPLE.len(),
        cut in 0usize..20,
        added in ".{0,4}",
    ) {
        let text = format!("{}{added}{}", &SAMPLE[..at], &SAMPLE[(at + cut).min(SAMPLE.len())..]);
        if let Ok(config) = read(&text) {
            prop_assert_eq!(config.partitions.iter().filter(|partition| partition.is_default).count(), 1);
        }
    }
}
