//! Characters that web pages and word processors put in place of plain ones.

pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// What such a character is called, and what it stands for.
fn lookalike(c: char) -> Option<(&'static str, &'static str)> {
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some(("a typographic dash", "-")),
        '\u{2018}'..='\u{201b}' => Some(("a curly quote", "'")),
        '\u{201c}'..='\u{201f}' | '\u{ab}' | '\u{bb}' => Some(("a curly quote", "\"")),
        _ if is_invisible(c) => Some(("an invisible character", "")),
        _ if c.is_whitespace() && !c.is_ascii() => Some(("a non-breaking or other special space", " ")),
        _ => None,
    }
}

pub fn plain_punctuation(text: &str) -> String {
    text.chars().map(|c| lookalike(c).map_or_else(|| c.to_string(), |(_, plain)| plain.into())).collect()
}

/// Names the first one, since it is hard to see.
pub fn pasted_character(text: &str) -> Option<String> {
    let (c, (name, plain)) = text.chars().find_map(|c| Some((c, lookalike(c)?)))?;
    Some(match plain.trim() {
        "" => format!("there is {name} (U+{:04X}) in the line", u32::from(c)),
        _ => format!("'{c}' is {name} (U+{:04X}), not a plain {plain}", u32::from(c)),
    })
}
