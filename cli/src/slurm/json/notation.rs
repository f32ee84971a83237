//! How a document is written down.

use std::fmt::Write;

use drover_model::SpellingError;
use serde_json::Value;

use super::SCHEMA;
use crate::options::{Bad, set};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Json,
    Yaml,
}

impl Notation {
    /// For `--json` and `--yaml`, whose value may name the schema.
    pub fn choose(self, choice: &mut Option<Notation>, schema: &str) -> Result<(), Bad> {
        match schema.strip_prefix("data_parser/").unwrap_or(schema) {
            "" | "latest" | SCHEMA => set(choice, Some(self)),
            _ => Err(SpellingError::new(schema, format!("{SCHEMA}, the only schema that Drover has")).into()),
        }
    }

    pub(super) fn write(self, document: &Value) -> String {
        let is_compact = |variable| std::env::var(variable).is_ok_and(|style| style.eq_ignore_ascii_case("compact"));
        escaped(&match self {
            Notation::Json if is_compact("SLURM_JSON") => format!("{document}\n"),
            Notation::Json => format!("{document:#}\n"),
            Notation::Yaml if is_compact("SLURM_YAML") => format!("%YAML 1.1\n--- {document}\n...\n"),
            Notation::Yaml => format!("%YAML 1.1\n---{}\n...\n", yaml(document, 0)),
        })
    }
}

/// What follows a key's colon or an item's dash. Scalars are spelt as in JSON, which YAML reads alike.
fn yaml(value: &Value, indent: usize) -> String {
    let line = |lead: &str, inner| format!("\n{:indent$}{lead}{}", "", yaml(inner, indent + 2));
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            entries.iter().map(|(key, inner)| line(&format!("{key}:"), inner)).collect()
        }
        Value::Array(items) if !items.is_empty() => items.iter().map(|inner| line("-", inner)).collect(),
        scalar => format!(" {scalar}"),
    }
}

/// JSON allows these characters in strings, but some can steer a terminal and the others end a line of YAML.
fn escaped(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut safe, character| {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                write!(safe, "\\u{:04x}", u32::from(character)).ok();
            }
            _ => safe.push(character),
        }
        safe
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_nests_by_indentation() {
        let document = json!({"errors": [], "jobs": [{"id": 7, "name": "a: b\n", "state": ["RUNNING"]}]});
        let lines = "\nerrors: []\njobs:\n  -\n    id: 7\n    name: \"a: b\\n\"\n    state:\n      - \"RUNNING\"";
        assert_eq!(yaml(&document, 0), lines);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_text_comes_back_whole_and_shows_no_control_character(name in "[\0-\u{a0}\u{2028}]{0,20}") {
            let text = escaped(&json!(name).to_string());
            prop_assert!(!text.contains(char::is_control));
            prop_assert_eq!(serde_json::from_str::<String>(&text).unwrap(), name);
        }
    }
}
