//! Prints the translation: as a `drover.toml` with comments, as JSON, and in short.

use std::collections::BTreeMap;

use drover_model::hostlist;
use drover_model::text::{counted, joined, printable};
use serde_json::{Value, json};

use super::agents::Command;
use super::draft::{Draft, Kind, Note};

const SECTIONS: [(Kind, &str); 4] = [
    (Kind::Mistake, "LEFT OUT, because it could not be read"),
    (Kind::Unsupported, "LEFT OUT, so the cluster will behave differently"),
    (Kind::Remark, "KEPT, with a difference"),
    (Kind::Unneeded, "LEFT OUT, because it is not needed"),
];

pub struct Report {
    pub draft: Draft,
    pub commands: Vec<Command>,
    pub files: Vec<String>,
    /// Slurm's other files that are there, and why they are not read.
    pub unread: Vec<(&'static str, &'static str)>,
}

impl Report {
    pub fn toml(&self) -> String {
        let mut blocks = vec![comment(&[format!("Made by `drover import` from {}.", self.files.join(", "))])];
        blocks.extend(self.draft.tables.iter().map(ToString::to_string));
        blocks.push(comment(&self.how_to_start()));
        blocks.extend(SECTIONS.iter().filter_map(|(kind, title)| Some(comment(&self.section(*kind, title)?))));
        if !self.unread.is_empty() {
            let lines = self.unread.iter().map(|(file, reason)| format!("  {file}: {reason}"));
            blocks.push(comment(&["NOT READ".into()].into_iter().chain(lines).collect::<Vec<_>>()));
        }
        blocks.join("\n")
    }

    fn how_to_start(&self) -> Vec<String> {
        let mut lines = vec!["TO START THE CLUSTER (an agent finds its node's CPUs and memory by itself)".to_owned()];
        for run in self.commands.chunk_by(|a, b| a.nodes == b.nodes) {
            lines.push(match &run[0].nodes {
                Some(nodes) => format!("  On each of the nodes {nodes}:"),
                None => "  On the controller's host:".into(),
            });
            lines.extend(run.iter().map(|step| format!("    {}", step.command)));
        }
        lines
    }

    fn notes(&self, kind: Kind) -> impl Iterator<Item = &Note> {
        self.draft.notes.iter().filter(move |note| note.kind == kind)
    }

    /// Each reason once, and below it the settings that it holds for.
    fn section(&self, kind: Kind, title: &str) -> Option<Vec<String>> {
        let mut lines = vec![title.to_owned()];
        for (reason, notes) in gathered(self.notes(kind).map(|note| (&note.reason, note))) {
            lines.push(format!("  {reason}:"));
            let keys = gathered(notes.iter().map(|note| ((&note.place.file, &note.key), note.place.line.to_string())));
            let places =
                keys.into_iter().map(|((file, key), lines)| (format!("{file}:{}", hostlist::ranges(&lines)), key));
            lines.extend(
                gathered(places).into_iter().map(|(place, keys)| format!("    {place}  {}", joined(keys, ", "))),
            );
        }
        Some(lines).filter(|lines| lines.len() > 1)
    }

    pub fn json(&self) -> Value {
        let mut settings = json!({});
        for table in &self.draft.tables {
            let object = table.path.iter().fold(&mut settings, |object, part| &mut object[part]);
            table.entries.iter().for_each(|(key, value)| object[key] = value.clone());
        }
        let (remarks, left_out): (Vec<_>, Vec<_>) = self.draft.notes.iter().partition(|note| note.kind == Kind::Remark);
        let unread: Vec<_> = self.unread.iter().map(|(file, reason)| json!({"file": file, "reason": reason})).collect();
        json!({
            "toml": self.toml(),
            "settings": settings,
            "commands": self.commands,
            "left_out": left_out,
            "remarks": remarks,
            "files": self.files,
            "unread_files": unread,
        })
    }

    /// For whoever sends the configuration to a file, and so does not see its comments.
    pub fn summary(&self) -> Vec<String> {
        let partitions = self.draft.tables.iter().filter(|table| table.path.first().is_some_and(|p| p == "partition"));
        let keys = |kind| gathered(self.notes(kind).map(|note| (&note.key, ()))).into_iter().map(|(key, _)| key);
        let mut lines = vec![format!(
            "translated {} with {}; the comments in the output say what was left out and why",
            counted(self.files.len() as u64, "file"),
            counted(partitions.count() as u64, "partition"),
        )];
        let mistakes = self.notes(Kind::Mistake);
        lines.extend(mistakes.map(|note| format!("warning: {}: {}: {}", note.place, note.key, note.reason)));
        for (kind, lead) in [(Kind::Unsupported, "left out, not supported"), (Kind::Remark, "kept with a difference")] {
            lines.extend(keys(kind).next().map(|_| format!("{lead}: {}", joined(keys(kind), ", "))));
        }
        lines.push(format!("left out, not needed: {}", counted(keys(Kind::Unneeded).count() as u64, "key")));
        lines.iter().map(|line| format!("drover import: {}", printable(line))).collect()
    }
}

/// No text from a file can end the comment and become a setting.
fn comment(lines: &[String]) -> String {
    lines.iter().map(|line| format!("# {}\n", printable(line))).collect()
}

/// The values of each key, with the keys in the order in which they first come.
fn gathered<K: Ord + Clone, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let (mut positions, mut groups) = (BTreeMap::new(), Vec::<(K, Vec<V>)>::new());
    for (key, value) in pairs {
        let position = *positions.entry(key.clone()).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(value);
    }
    groups
}
