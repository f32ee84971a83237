//! What a line of a script is, judged by how it starts.

use drover_model::config::mistakes::plain_punctuation;

use super::foreign::Dialect;
use super::words::is_blank;

pub const MARKER: &str = "#SBATCH";

/// Each kind of directive comes with the text after its marker.
#[derive(Clone, Debug, PartialEq)]
pub enum Line<'a> {
    Directive(&'a str),
    /// Under `#SLURM`, which Slurm still reads.
    OldDirective(&'a str),
    Foreign(Dialect, &'a str),
    /// A comment that was probably meant as a directive, and how it falls short.
    NearMiss(String),
    /// A directive that lacks its `#`, and so is a command.
    Unmarked,
    /// Or a blank line.
    Comment,
    Command,
}

pub fn classify(line: &str) -> Line<'_> {
    if let Some(rest) = line.strip_prefix(MARKER) {
        return Line::Directive(rest);
    }
    let trimmed = line.trim_matches(is_blank);
    let is_indented = line.starts_with(is_blank);
    let Some(comment) = trimmed.strip_prefix('#') else {
        return match word_before_options(trimmed) {
            Some(("SBATCH", _)) => Line::Unmarked,
            _ if trimmed.is_empty() => Line::Comment,
            _ => Line::Command,
        };
    };
    let marked = comment.trim_start_matches(|c| c == '!' || is_blank(c));
    let Some((word, rest)) = word_before_options(marked) else { return Line::Comment };
    let is_exact = !is_indented && marked.len() == comment.len();
    match word {
        "SLURM" if is_exact => Line::OldDirective(rest),
        "PBS" if is_exact => Line::Foreign(Dialect::Pbs, rest),
        "BSUB" if is_exact => Line::Foreign(Dialect::Lsf, rest),
        // This is how people note down the command that submits the script.
        "sbatch" if comment.starts_with(is_blank) => Line::Comment,
        "SBATCH" if marked.len() == comment.len() => {
            Line::NearMiss(format!("an indented {MARKER} is only a comment; put it at the start of the line"))
        }
        _ if resembles_marker(word) => {
            let typed = &trimmed[..trimmed.len() - rest.len()];
            Line::NearMiss(format!("'{typed}' only starts a comment; did you mean '{MARKER}'?"))
        }
        _ => Line::Comment,
    }
}

/// The first word and the rest, if that starts like an option and not like prose.
fn word_before_options(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
    let option = plain_punctuation(rest.split(is_blank).find(|word| !word.is_empty())?);
    let is_option = option.starts_with('-') && option.trim_start_matches('-').starts_with(char::is_alphabetic);
    is_option.then_some((word, rest))
}

/// People disable a line by changing its first letter, as in `#BATCH` or `#XSBATCH`. A slip leaves an S at the start.
fn resembles_marker(word: &str) -> bool {
    let word = word.to_uppercase();
    word == "BSATCH" || (word.starts_with('S') && word.len() < 8 && strsim::damerau_levenshtein(&word, "SBATCH") <= 1)
}
