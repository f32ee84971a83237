//! Splits a directive into words as Slurm does, which is not quite as a shell does.

use drover_model::config::mistakes::is_invisible;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// Some of it was in quotes, so whatever looks odd in it is probably meant.
    pub is_quoted: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Split<'a> {
    pub words: Vec<Word>,
    /// What a `#` in the middle of the last word cut off.
    pub cut_off: Option<&'a str>,
    /// It ends in a backslash, as if it went on in the next line.
    pub is_continued: bool,
}

/// Web pages and word processors put in spaces that do not break, and some that have no width.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || is_invisible(c)
}

/// A backslash escapes the next character even in single quotes, but cannot hold a word together across a space.
/// A `#` begins a comment even inside a word. The error is the quote that is not closed.
pub fn split(line: &str) -> Result<Split<'_>, char> {
    let mut split = Split::default();
    let (mut word, mut quote, mut is_escaped) = (None::<Word>, None, false);
    for (index, c) in line.trim_end_matches(is_blank).char_indices() {
        let was_escaped = std::mem::take(&mut is_escaped);
        match (quote, c) {
            (None, _) if is_invisible(c) => {}
            (None, _) if c.is_whitespace() => split.words.extend(word.take()),
            _ if was_escaped => word.get_or_insert_default().text.push(c),
            (_, '\\') => is_escaped = true,
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default().is_quoted = true;
            }
            (None, '#') => {
                let rest = line[index..].split(is_blank).next();
                split.cut_off = rest.filter(|rest| rest.len() > 1 && word.as_ref().is_some_and(|word| !word.is_quoted));
                break;
            }
            _ => word.get_or_insert_default().text.push(c),
        }
    }
    split.words.extend(word);
    split.is_continued = is_escaped;
    quote.map_or(Ok(split), Err)
}

/// A line that splits into these words.
pub fn join(words: &[String]) -> String {
    let is_special = |c: char| is_blank(c) || "\"'\\#".contains(c);
    let spell = |word: &String| match word.is_empty() || word.contains(is_special) {
        true => {
            let name = word.find('=').filter(|at| word.starts_with("--") && !word[..*at].contains(is_special));
            let (name, value) = word.split_at(name.map_or(0, |at| at + 1));
            format!("{name}\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
        }
        false => word.clone(),
    };
    drover_model::text::joined(words.iter().map(spell), " ")
}
