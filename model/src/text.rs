//! Small helpers for text that people wrote.

use std::borrow::Cow;
use std::str::FromStr;

/// Parses digits alone: unlike `str::parse`, it takes no sign.
pub fn whole_number<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|b| b.is_ascii_digit()).then(|| text.parse().ok()).flatten()
}

/// Control characters, the line and paragraph separators, and the marks that make text run the other way.
pub fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what `steers`, so that one user's text cannot steer another's terminal or forge a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(steers) {
        return text.into();
    }
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The start of `text`, fit to be quoted in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("{}...", printable(&text[..cut])),
        None => printable(text).into_owned(),
    }
}

/// The known word that `typed` most resembles.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = excerpt(typed).to_lowercase();
    known.into_iter().min_by_key(|word| strsim::damerau_levenshtein(&typed, &word.to_lowercase()))
}

/// The known word of which `typed` is probably a slip, if there is one.
pub fn likely<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (lower, slips) = (excerpt(typed).to_lowercase(), (typed.chars().count() / 3).min(2));
    nearest(typed, known).filter(|word| strsim::damerau_levenshtein(&lower, &word.to_lowercase()) <= slips)
}

/// The items of a list such as `a[1,2],b c`: commas and blanks divide it, except between brackets.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let is_separator = move |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    };
    list.split(is_separator).filter(|item| !item.is_empty())
}

pub fn yes_or_no(text: &str) -> Result<bool, crate::SpellingError> {
    match text.to_lowercase().as_str() {
        "1" | "yes" | "true" => Ok(true),
        "0" | "no" | "false" => Ok(false),
        _ => Err(crate::SpellingError::new(text, "one of 0, 1, yes and no")),
    }
}

/// `1 node`, `2 nodes`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Whether `typed` is `word` or its beginning, in any case.
pub fn begins(typed: &str, word: &str) -> bool {
    !typed.is_empty() && word.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

/// The number of `50%`.
pub fn percent<T: FromStr>(text: &str) -> Option<T> {
    whole_number(text.strip_suffix('%')?.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_word_is_likely() {
        let meant = ["mian", "IB", "gpu", "b", ""].map(|typed| likely(typed, ["main", "ib"]));
        assert_eq!(meant, [Some("main"), Some("ib"), None, None, None]);
    }

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\nb\x1b[2J é"), "a\\nb\\u{1b}[2J é");
        assert_eq!(printable("\u{9b}\u{202e}\u{2028}שלום"), "\\u{9b}\\u{202e}\\u{2028}שלום");
    }
}
