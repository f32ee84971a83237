use proptest::prelude::*;

use super::*;

fn error(text: &str) -> String {
    Config::default().with_file(text).unwrap_err().to_string()
}

#[test]
fn a_wrong_line_is_put_right() {
    let cases = [
        ("", "cluster = \u{201c}lab\u{201d}", "cluster = \"lab\""),
        ("", "cluster\u{a0}= \"lab\"", "cluster = \"lab\""),
        ("", "cluster = lab # ours", "cluster = \"lab\""),
        ("", "cluster = \"lab", "cluster = \"lab\""),
        ("", "cluster: lab", "cluster = \"lab\""),
        ("", "cluster = \"lab\";", "cluster = \"lab\""),
        ("", "prolog = /etc/prolog", "prolog = \"/etc/prolog\""),
        ("", "requeue = no", "requeue = false"),
        ("", "max_requeues = \"3\"", "max_requeues = 3"),
        ("", "default_memory_per_cpu = \"4 G\"", "default_memory_per_cpu = \"4G\""),
        ("", "administrators = \"ada, bob\"", "administrators = [\"ada\", \"bob\"]"),
        ("", "administrators = [\"ada\"", "administrators = [\"ada\"]"),
        ("[partition.a]", "default = True", "default = true"),
        ("[partition.a]", "default = \"yes\"", "default = true"),
        ("[partition.a]", "max_time = 12:00:00", "max_time = \"12:00:00\""),
        ("[partition.a]", "nodes = \"n[1\u{2013}4]\"", "nodes = \"n[1-4]\""),
        ("[partition.a]", "nodes = n[1-4]", "nodes = \"n[1-4]\""),
        ("[partition.a]", "nodes = [\"a\", \"b\"]", "nodes = \"a,b\""),
        ("", "[partition main]", "[partition.main]"),
        ("", "[partitions.main]", "[partition.main]"),
        ("", "[[partition.main]]", "[partition.main]"),
        ("", "[node.n[1-4]]", "[node.\"n[1-4]\"]"),
        ("", "[Health", "[health]"),
    ];
    for (table, typed, meant) in cases {
        let error = error(&format!("{table}\n{typed}\n"));
        assert!(error.starts_with("line 2: ") && error.ends_with(&format!("; did you mean: {meant}")), "{error}");
    }
}

#[test]
fn other_mistakes_are_named() {
    let cases = [
        ("cluster = \u{201c}a\u{201d}", "line 1: '\u{201c}' is a curly quote (U+201C)"),
        ("\u{a0}\ncluster = 'a'", "line 1: there is a non-breaking"),
        ("cluster = 'a'\rrequeue = true\r", "line 1: the lines end in CR alone"),
        ("```toml\ncluster = 'a'\n```", "take out the lines with ```"),
        ("[licenses]\nsolver = -1", "expected a whole number"),
        ("[node.a]\nfeatures = 'x'", "each feature is a line under [features]"),
        ("[node.a]\ngpus = 2", "--gpus"),
        ("health = true", "expected a table"),
        ("; ours", "a comment starts with #"),
        ("cluster = 'a'\n\ncluster = 'b'", "line 3: 'cluster' is a duplicate of line 1"),
        ("[partition.a]\n[partition.a]", "line 2: '[partition.a]' is a duplicate of line 1"),
        ("[health]\nkill_wait = '5s'", "line 2: 'kill_wait' belongs above the first [table]"),
        ("max_time = 5", "line 1: 'max_time' belongs under [partition.NAME]"),
        ("[partition]\nnodes = 'a'", "line 2: 'nodes' belongs under [partition.NAME]"),
        ("[features]\nkill_wait = '5s'", "line 2: 'kill_wait' belongs above the first [table]; put it in quotes"),
        ("[licenses]\nmax_requeues = 3", "line 2: 'max_requeues' belongs above"),
        ("kill-wait = '5s'", "line 1: unknown key 'kill-wait'; did you mean 'kill_wait'?"),
        ("ClusterName=lab", "slurm.conf` translates a whole file); did you mean 'cluster'?"),
        ("MaxTime = 5", "did you mean 'max_time', which belongs under [partition.NAME]?"),
        ("PartitionName=a Nodes=ALL", "a partition is a table here"),
        ("AuthType=auth/munge", "line 1: 'AuthType' looks like a key of slurm.conf"),
    ];
    for (text, part) in cases {
        assert!(error(text).contains(part), "{}", error(text));
    }
    assert!(Config::default().with_file("[features]\n\"database\" = 'db1'").is_ok());
}

#[test]
fn every_slurm_name_points_to_a_key() {
    assert!(SLURM_NAMES.iter().all(|(_, own)| is_setting(own)));
}

#[test]
fn passwords_are_not_repeated() {
    for text in ["database = postgres://u:hunter2@h/d", "databse = pg:hunter2", "AccountingStoragePass=hunter2"] {
        assert!(!error(text).contains("hunter2"), "{}", error(text));
    }
}

#[test]
fn only_comments_may_be_in_another_encoding() {
    assert!(Config::default().with_file(&decode(b"cluster = 'a' # caf\xe9").unwrap()).is_ok());
    assert_eq!(decode(b"\nprolog = '/#caf\xe9'").unwrap_err().line, 2);
    for utf16 in [&b"\xff\xfec\0"[..], b"c\0l\0", b"\0c\0l"] {
        assert!(decode(utf16).unwrap_err().message.contains("UTF-16"));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_suggestion_can_be_pasted_in(typed in "(cluster|requeue|\\[|partition|\\.|\\]|=| |\"|\u{201c}|\u{a0}|#|a|no){0,7}") {
        if let Err(error) = Config::default().with_file(&typed)
            && let Some((_, suggestion)) = error.message.split_once("did you mean: ")
        {
            prop_assert!(Config::default().with_file(suggestion).is_ok(), "{}", error);
        }
    }
}
