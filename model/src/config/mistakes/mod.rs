//! What a line of `drover.toml` that cannot be read was probably meant to say.
//!
//! Nothing here knows the keys or their types: each guess is tried on the real reader.

mod pasted;
#[cfg(test)]
mod tests;

pub use pasted::{is_invisible, pasted_character, plain_punctuation};

use super::{Config, ConfigError};
use crate::text::{excerpt, joined};

/// The tables that have fixed keys, the top of the file first.
pub(super) const TABLES: &[&str] = &[
    "",
    "[partition.NAME]",
    "[node.\"NODES\"]",
    "[health]",
    "[health.ports]",
    "[health.probes]",
    "[health.host]",
    "[health.mount.\"/PATH\"]",
    "[health.script.NAME]",
    "[health.reboot]",
    "[health.repair]",
    "[health.lemons]",
    "[health.hung_jobs]",
    "[health.events]",
    "[health.alerts]",
    "[containment]",
    "[priority]",
    "[switch.NAME]",
    "[web]",
];

/// Slurm's names for keys, where they differ by more than capitals and underscores.
const SLURM_NAMES: [(&str, &str); 19] = [
    ("ClusterName", "cluster"),
    ("DefMemPerCPU", "default_memory_per_cpu"),
    ("DefMemPerNode", "default_memory_per_node"),
    ("DefCpuPerGPU", "default_cpus_per_gpu"),
    ("DefMemPerGPU", "default_memory_per_gpu"),
    ("MaxMemPerCPU", "max_memory_per_cpu"),
    ("MaxMemPerNode", "max_memory_per_node"),
    ("MemSpecLimit", "reserved_memory"),
    ("PriorityDecayHalfLife", "usage_half_life"),
    ("TRESBillingWeights", "billing_weights"),
    ("EpilogSlurmctld", "controller_epilog"),
    ("JobRequeue", "requeue"),
    ("JobSubmitPlugins", "submit_filter"),
    ("MailProg", "mail_program"),
    ("MaxBatchRequeue", "max_requeues"),
    ("OverSubscribe", "exclusive"),
    ("PrologEpilogTimeout", "prolog_timeout"),
    ("PrologSlurmctld", "controller_prolog"),
    ("SlurmdTimeout", "patience"),
];

const IMPORT: &str = "`drover import slurm.conf` translates a whole file";

/// The text of a file. What is not UTF-8 is let through in comments.
pub fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") || bytes.iter().take(2).any(|byte| *byte == 0) {
        return Err(ConfigError { line: 1, message: "the file is saved as UTF-16; save it as UTF-8".into() });
    }
    let text = String::from_utf8_lossy(bytes);
    match text.lines().position(|line| without_comment(line).contains(char::REPLACEMENT_CHARACTER)) {
        Some(index) => Err(ConfigError { line: index + 1, message: "this is not UTF-8; save the file as that".into() }),
        None => Ok(text.into()),
    }
}

/// A line, without its comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    /// The header above it.
    table: &'a str,
    text: &'a str,
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut header = "";
    (1..).zip(text.trim_start_matches('\u{feff}').lines()).map(move |(number, line)| {
        let (table, text) = (header, without_comment(line));
        header = if text.trim().starts_with('[') { text.trim() } else { header };
        Line { number, table, text }
    })
}

fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let starts_comment = |c: char| {
        quote = if quote == Some(c) { None } else { quote.or(Some(c).filter(|c| ['"', '\''].contains(c))) };
        c == '#' && quote.is_none()
    };
    line.split(starts_comment).next().unwrap_or_default()
}

/// Any name is a key in `[features]` and `[licenses]`, so a setting that is added at the end of a file would pass.
pub(super) fn check_free_tables(text: &str) -> Result<(), ConfigError> {
    let mut entries = lines(text).filter(|line| ["[features]", "[licenses]"].contains(&line.table));
    let misplaced = entries.find_map(|line| {
        let (key, _) = line.assignment()?;
        let message = format!("'{key}' {}; put it in quotes if it is meant as a name", home_of(key)?);
        Some(ConfigError { line: line.number, message })
    });
    misplaced.map_or(Ok(()), Err)
}

/// Whether a feature or licence of this name needs quotes.
pub fn is_setting(key: &str) -> bool {
    home_of(key).is_some()
}

/// `error`, with the likely meaning of its line.
pub(super) fn explain(text: &str, error: ConfigError) -> ConfigError {
    let Some(line) = lines(text).nth(error.line.saturating_sub(1)) else { return error };
    let whole = text.lines().nth(line.number - 1).unwrap_or_default();
    let message = if whole.trim_end().contains('\r') {
        "the lines end in CR alone; save the file with Unix line breaks".into()
    } else if let Some(message) = line.repetition(text).or_else(|| line.wrong_key()) {
        message
    } else {
        let cause = pasted_character(line.text).unwrap_or(error.message);
        joined([cause].into_iter().chain(line.suggestion()), "; ")
    };
    ConfigError { line: error.line, message: without_urls(&message) }
}

/// A URL that stands under the wrong key is quoted as any value is, and may hold a password or be a secret itself.
fn without_urls(message: &str) -> String {
    let hide = |(index, part): (usize, &str)| match part.find([' ', '"', '\'']).unwrap_or(part.len()) {
        end if index > 0 && end > 0 => format!("...{}", &part[end..]),
        _ => part.into(),
    };
    joined(message.split("://").enumerate().map(hide), "://")
}

fn is_readable(table: &str, line: &str) -> bool {
    Config::default().read_file(&format!("{table}\n{line}")).is_ok()
}

fn is_key(table: &str, key: &str) -> bool {
    let is_unknown = |error: ConfigError| error.message.starts_with("unknown key");
    let lacks_name = ["[partition]", "[node]"].contains(&table);
    !lacks_name && !Config::default().read_file(&format!("{table}\n{key} = 0")).is_err_and(is_unknown)
}

fn home_of(key: &str) -> Option<String> {
    let is_plain = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let homes = TABLES.iter().filter(|table| is_plain && is_key(table, key)).map(|table| match *table {
        "" => "above the first [table]".into(),
        _ => format!("under {table}"),
    });
    Some(joined(homes, " or ")).filter(|homes| !homes.is_empty()).map(|homes| format!("belongs {homes}"))
}

/// `max_time` for `MaxTime` and `max-time`.
fn respelt(key: &str) -> String {
    if let Some((_, own)) = SLURM_NAMES.iter().find(|(slurms, _)| slurms.eq_ignore_ascii_case(key)) {
        return (*own).into();
    }
    let spell = |(before, c): (char, char)| match before.is_lowercase() && c.is_uppercase() {
        true => format!("_{c}"),
        false => c.to_string(),
    };
    " ".chars().chain(key.chars()).zip(key.chars()).map(spell).collect::<String>().to_lowercase().replace('-', "_")
}

impl<'a> Line<'a> {
    /// A bare key and its value, also where `:` or a blank stands for `=`.
    fn assignment(&self) -> Option<(&'a str, &'a str)> {
        let text = self.text.trim();
        let (key, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))?);
        let has_sign = rest.starts_with(|c: char| c.is_whitespace() || "=:".contains(c));
        (has_sign && !key.is_empty()).then(|| (key, rest.trim().trim_start_matches(['=', ':']).trim()))
    }

    fn repetition(&self, file: &str) -> Option<String> {
        let mut earlier = lines(file).take(self.number - 1);
        let (what, first) = match self.assignment() {
            Some((key, _)) => {
                let is_same = |line: &Line| line.assignment().is_some_and(|(other, _)| other == key);
                (key, earlier.find(|line| line.table == self.table && is_same(line))?)
            }
            None => {
                let header = Some(self.text.trim()).filter(|text| text.starts_with('['))?;
                (header, earlier.find(|line| line.text.trim() == header)?)
            }
        };
        Some(format!("'{}' is a duplicate of line {}; keep one of them", excerpt(what), first.number))
    }

    fn wrong_key(&self) -> Option<String> {
        let (key, _) = self.assignment().filter(|(key, _)| !is_key(self.table, key))?;
        let (own, typed) = (respelt(key), excerpt(key));
        let is_slurms = key.starts_with(char::is_uppercase) && (own.contains('_') || own != key.to_lowercase());
        let meaning = match (own.as_str(), home_of(&own)) {
            ("partition_name", _) => "a partition is a table here, [partition.NAME]".into(),
            ("node_name", _) => "nodes join by themselves and need no line here".into(),
            ("name", _) if self.table.contains("partition") => "the name goes in the header, [partition.NAME]".into(),
            ("feature" | "features", _) if self.table.starts_with("[node") => {
                "each feature is a line under [features], as NAME = \"NODES\"".into()
            }
            ("cpus" | "memory" | "mem" | "real_memory" | "gpus" | "gres", _) if self.table.starts_with("[node") => {
                "a node offers what `drover agent` finds, or is given with --cpus, --mem and --gpus".into()
            }
            (_, Some(home)) if own == key => return Some(format!("'{key}' {home}")),
            (_, Some(_)) if is_key(self.table, &own) => format!("did you mean '{own}'?"),
            (_, Some(home)) => format!("did you mean '{own}', which {home}?"),
            (_, None) if is_slurms || own == "include" => "Drover has none of that name".into(),
            (_, None) => return None,
        };
        Some(match is_slurms || own == "include" {
            true => format!("'{typed}' looks like a key of slurm.conf ({IMPORT}); {meaning}"),
            false => format!("unknown key '{typed}'; {meaning}"),
        })
    }

    fn suggestion(&self) -> Option<String> {
        let plain = plain_punctuation(self.text);
        let plain = Line { text: plain.trim(), ..*self };
        if plain.text.starts_with([';', '/']) {
            return Some("a comment starts with #".into());
        }
        if plain.text.starts_with("```") {
            return Some("take out the lines with ```, which came along from a web page".into());
        }
        let guesses = match plain.assignment() {
            Some((key, value)) => values(value).iter().map(|value| format!("{key} = {value}")).collect(),
            None => headers(plain.text),
        };
        // A line that can be read by itself is at odds with another, and the reader has said how.
        if is_readable(self.table, self.text) {
            return None;
        }
        let guess = guesses.into_iter().find(|guess| is_readable(self.table, guess))?;
        Some(match guess.contains("://") {
            // A URL may hold a password.
            true => "write the URL in straight quotes, as key = \"URL\"".into(),
            false => format!("did you mean: {}", excerpt(&guess)),
        })
    }
}

/// The ways in which `typed` may have been meant, as TOML.
fn values(typed: &str) -> Vec<String> {
    let typed = typed.split(" ;").next().unwrap_or_default().trim_end_matches([';', ',', ' ']);
    let bare = typed.trim_matches(['"', '\'']);
    let boolean = match bare.to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some("true".into()),
        "false" | "no" | "n" | "off" | "0" => Some("false".into()),
        _ => None,
    };
    let list =
        typed.strip_prefix('[').map_or(bare, |list| list.strip_suffix(']').unwrap_or(list)).replace(['"', '\''], "");
    let items: Vec<&str> = crate::text::items(&list).collect();
    let spellings = [
        typed.into(),
        bare.into(),
        format!("\"{bare}\""),
        format!("\"{}\"", bare.replace(' ', "")),
        format!("\"{}\"", items.join(",")),
        format!("[{}]", joined(items.iter().map(|item| format!("\"{item}\"")), ", ")),
    ];
    boolean.into_iter().chain(spellings).filter(|_| !bare.is_empty()).collect()
}

/// For `[partition main]`, `[Health`, `[[partition.main]]` and `[node.n[1-4]]`.
fn headers(typed: &str) -> Vec<String> {
    let Some(inside) = typed.strip_prefix('[') else { return Vec::new() };
    let inside = inside.strip_suffix(']').unwrap_or(inside);
    let inside = inside.strip_prefix('[').and_then(|inside| inside.strip_suffix(']')).unwrap_or(inside).trim();
    match inside.split_once(['.', ' ', ':', '=']) {
        Some((kind, name)) => {
            let (kind, name) = (kind.to_lowercase(), name.trim().trim_matches(['"', '\'']));
            let kind = kind.trim_end_matches('s');
            vec![format!("[{kind}.{name}]"), format!("[{kind}.\"{name}\"]")]
        }
        None => vec![format!("[{}]", inside.to_lowercase().replace("partition", "partition.NAME"))],
    }
}
