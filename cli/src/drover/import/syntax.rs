//! The lines of `slurm.conf` and its kin: comments, continuations, and `Key=value` pairs.

use drover_model::config::mistakes::is_invisible;

/// The lines that say something, joined where they continue, each with the number at which it starts.
pub fn statements(text: &str) -> Vec<(usize, String)> {
    let text = text.replace(is_invisible, "").replace("\r\n", "\n").replace('\r', "\n");
    let mut statements: Vec<(usize, String)> = Vec::new();
    let mut is_continued = false;
    for (number, line) in (1..).zip(text.lines()) {
        let (content, continues) = content(line);
        match statements.last_mut().filter(|_| is_continued) {
            Some((_, statement)) => statement.push_str(&content),
            None => statements.push((number, content)),
        }
        is_continued = continues;
    }
    statements.retain(|(_, statement)| !statement.trim().is_empty());
    statements
}

/// A line without its comment and escapes, and whether a backslash ends it.
fn content(line: &str) -> (String, bool) {
    let (mut content, mut is_quoted) = (String::new(), false);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' if is_at_end(chars.as_str()) => return (content, true),
            '\\' => content.extend(chars.next()),
            '#' if !is_quoted => break,
            '"' => {
                is_quoted = !is_quoted && chars.as_str().contains('"');
                content.push(c);
            }
            _ => content.push(c),
        }
    }
    (content, false)
}

fn is_at_end(rest: &str) -> bool {
    !rest.starts_with('#') && rest.trim_start().chars().next().is_none_or(|next| next == '#')
}

/// The path of an `Include` statement.
pub fn included(statement: &str) -> Option<&str> {
    let (word, path) = statement.trim().split_once(char::is_whitespace)?;
    word.eq_ignore_ascii_case("include").then(|| path.trim().trim_matches('"'))
}

/// The key and the value that `text` starts with, and the rest.
pub fn pair(text: &str) -> Option<(&str, &str, &str)> {
    let (key, after_sign) = key(text)?;
    let start = after_sign.trim_start();
    let quoted = ['"', '\''].into_iter().find_map(|quote| start.strip_prefix(quote)?.split_once(quote));
    // `Nodes= Default=YES` names no nodes.
    let is_empty = start.len() < after_sign.len() && key.eq_ignore_ascii_case("nodes") && self::key(start).is_some();
    let (value, rest) = match quoted {
        Some(split) => split,
        None if is_empty => ("", start),
        None => start.split_once(char::is_whitespace).unwrap_or((start, "")),
    };
    Some((key, value.trim(), rest.trim_start()))
}

fn key(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let (key, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    Some((key, rest.trim_start().strip_prefix('=')?)).filter(|_| !key.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_continued_lines_are_joined() {
        let text =
            "\u{feff}# top\r\nA=1 \\ # goes on\r\n B=x\\#y # z\r\n\r\nC=\"ticket #4\" # it's 5\" wide\nD=a\\\\\nE=1";
        let expected = [(2, "A=1  B=x#y "), (5, "C=\"ticket #4\" "), (6, "D=a\\"), (7, "E=1")];
        assert_eq!(statements(text), expected.map(|(number, text)| (number, text.to_owned())));
    }

    #[test]
    fn values_may_be_spaced_quoted_or_missing() {
        assert_eq!(pair(" KillWait =\u{a0}5"), Some(("KillWait", "5", "")));
        assert_eq!(pair("Reason=\"bad disk\"\tState=DOWN"), Some(("Reason", "bad disk", "State=DOWN")));
        assert_eq!(pair("Nodes= Default=YES"), Some(("Nodes", "", "Default=YES")));
        assert_eq!(pair("MpiParams= ports=1-2"), Some(("MpiParams", "ports=1-2", "")));
        assert_eq!(pair("KillWait 5"), None);
    }
}
