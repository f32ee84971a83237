//! `--help`, the manual pages and the completions, which are all made from the same tables as the parser.

use std::collections::HashSet;

use clap::{Arg, ArgAction, ValueHint};
use drover_model::text::joined;

use super::{HELP, HINT, Meaning, Opt, Syntax, Takes};

impl<S> Syntax<S> {
    /// The options in the shape that the generators read. Nothing is parsed with it.
    pub fn outline(&self) -> clap::Command {
        let (mut entries, mut letters, mut longs) = (self.entries(), HashSet::new(), HashSet::new());
        // As in the parser, the first to claim a name has it.
        entries.retain(|entry| longs.insert(entry.long));
        entries.iter_mut().for_each(|entry| entry.letter = entry.letter.filter(|letter| letters.insert(*letter)));
        entries.sort_by_key(|entry| entry.long.to_lowercase());
        let options = entries.into_iter().filter_map(|entry| {
            let (spelling, help) = match entry.meaning {
                Meaning::Option(option) => (option.spelling, option.help),
                Meaning::Help => ("", HELP),
                Meaning::Version => ("", "print the version"),
                Meaning::Unimplemented => return None,
            };
            let option = Arg::new(entry.long).long(entry.long).short(entry.letter).help(help);
            let value = spelling.split_once('=').map_or("", |(_, value)| value);
            Some(match entry.takes {
                Takes::Nothing => option.action(ArgAction::SetTrue),
                Takes::Value => option.value_name(value),
                Takes::OptionalValue => {
                    option.value_name(value.trim_end_matches(']')).num_args(0..=1).require_equals(true)
                }
            })
        });
        let operands = Arg::new("OPERAND").num_args(0..).value_hint(ValueHint::AnyPath).hide(true);
        let command = clap::Command::new(self.usage.split([' ', '\n']).next().unwrap_or_default());
        command.disable_help_flag(true).override_usage(self.usage).args(options).arg(operands)
    }

    pub(super) fn help(&self) -> String {
        let mut options: Vec<&Opt<S>> = self.options.iter().flat_map(|table| table.iter()).collect();
        options.sort_by_key(|option| option.entry().long.to_lowercase());
        let (hints, options): (Vec<_>, Vec<_>) = options.into_iter().partition(|option| option.help == HINT);
        let lines = options.iter().map(|option| {
            let indent = if option.spelling.starts_with("--") { "    " } else { "" };
            format!("  {:34} {}\n", format!("{indent}{}", option.spelling), option.help)
        });
        let refused = self.unimplemented.iter().flat_map(|list| list.split_whitespace());
        format!("Usage: {}\n\n{}", self.usage, lines.collect::<String>())
            + &paragraph("Accepted with a warning", hints.iter().map(|option| option.entry().long).collect())
            + &paragraph("Refused", refused.filter_map(|name| name.split('/').next()).collect())
    }
}

fn paragraph(title: &str, mut names: Vec<&str>) -> String {
    names.sort_unstable();
    let lines = names.chunks(5).map(|line| format!("  --{}\n", joined(line, " --")));
    if names.is_empty() { String::new() } else { format!("\n{title}:\n{}", lines.collect::<String>()) }
}
