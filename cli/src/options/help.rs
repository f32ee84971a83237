//! `--help`, which is made from the same tables as the parser.

use drover_model::text::joined;

use super::{HINT, Opt, Syntax};

impl<S> Syntax<S> {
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
