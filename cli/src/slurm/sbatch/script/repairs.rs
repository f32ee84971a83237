//! Guesses at what a directive was meant to say. The caller tries them on the real parser, and suggests one that works.

use drover_model::config::mistakes::plain_punctuation;
use drover_model::time::{long_clock, parse_duration};

use super::words::{self, Word};

/// A longer line has more than a slip in it, and each guess costs a parse.
const MOST_WORDS: usize = 24;

/// For a directive that cannot be read. The likelier guesses come first.
pub fn guesses(directive: &str) -> Vec<Vec<String>> {
    // A shell's way to keep a space in a word.
    let plain = plain_punctuation(directive.trim_start_matches(':')).replace("\\ ", "' '");
    let Some(split) = words::split(&plain).ok().filter(|split| split.words.len() <= MOST_WORDS) else {
        return Vec::new();
    };
    let words: Vec<String> = split.words.into_iter().map(|word| word.text).collect();
    let closed_up = close_gaps(&words);
    let mut guesses = vec![words.clone(), closed_up.clone()];
    for index in 0..closed_up.len() {
        guesses.extend(respellings(&closed_up[index]).into_iter().map(|word| replaced(&closed_up, index, word)));
    }
    // Several words may have lost a dash in the same way.
    let respell = |word: &String| word.starts_with('-').then(|| with_right_dashes(word)).flatten();
    guesses.push(closed_up.iter().flat_map(|word| respell(word).unwrap_or_else(|| vec![word.clone()])).collect());
    guesses.extend(with_value_in_quotes(&words));
    // `--nice 5`: a value that may be left out must be in the same word.
    for (index, pair) in
        words.windows(2).enumerate().filter(|(_, pair)| pair[0].starts_with("--") && !pair[0].contains('='))
    {
        guesses.push([&words[..index], &[pair.join("=")], &words[index + 2..]].concat());
    }
    guesses.retain(|guess| !guess.is_empty());
    guesses
}

/// For a word that Slurm takes, though hardly as it was meant: `-J=name`, `-output=file`, `--job-name =name`.
pub fn doubts(words: &[Word]) -> Vec<Vec<String>> {
    let texts: Vec<String> = words.iter().map(|word| word.text.clone()).collect();
    let mut guesses = Vec::new();
    for (index, word) in texts.iter().enumerate().take(MOST_WORDS) {
        let name = word.split('=').next().unwrap_or_default();
        let has_one_dash = word.starts_with('-') && !word.starts_with("--");
        if has_one_dash && (name.len() > 3 || (name.len() == 2 && word.len() > 2)) {
            guesses.extend(with_right_dashes(word).map(|right| replaced(&texts, index, right)));
        } else if word.starts_with('=') && !words[index].is_quoted {
            guesses.push(close_gaps(&texts));
        }
    }
    guesses
}

fn replaced(words: &[String], index: usize, replacement: Vec<String>) -> Vec<String> {
    [&words[..index], &replacement, &words[index + 1..]].concat()
}

/// `--time = 5`, `--mem=6 G`, `--mail-type=END, FAIL`, `- N 2`.
fn close_gaps(words: &[String]) -> Vec<String> {
    let is_unit = |word: &str| ["k", "m", "g", "t"].contains(&word.to_lowercase().trim_end_matches(['i', 'b']));
    let belongs_to = |last: &str, word: &str| {
        let is_open = last.ends_with(['=', ',', ':']) && !word.starts_with('-');
        let has_lost_its_unit = last.ends_with(|c: char| c.is_ascii_digit()) && is_unit(word);
        is_open || has_lost_its_unit || word.starts_with(['=', ',']) || ["-", "--"].contains(&last)
    };
    let mut closed: Vec<String> = Vec::new();
    for word in words {
        match closed.last_mut().filter(|last| belongs_to(last, word)) {
            Some(last) => last.push_str(word),
            None => closed.push(word.clone()),
        }
    }
    let is_letter_with_sign = |word: &str| word.starts_with('-') && word.find('=') == Some(2);
    let split_letter =
        |word: String| is_letter_with_sign(&word).then(|| with_right_dashes(&word)).flatten().ok_or(word);
    closed.into_iter().flat_map(|word| split_letter(word).unwrap_or_else(|word| vec![word])).collect()
}

fn respellings(word: &str) -> Vec<Vec<String>> {
    // `--time0:01:00` and `--time:5`
    let with_sign = word
        .find(|c: char| !c.is_ascii_alphabetic() && c != '-')
        .and_then(|end| with_right_dashes(&format!("{}={}", &word[..end], word[end..].trim_start_matches([':', '=']))));
    let without_separator = word.strip_suffix([';', ',']).map(|word| vec![word.to_owned()]);
    let (name, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
    let values = in_slurms_units(value).into_iter().chain([value.to_lowercase()]);
    let with_values = values.map(|value| vec![format!("{name}{value}")]);
    [with_right_dashes(word), with_sign, without_separator].into_iter().flatten().chain(with_values).collect()
}

/// `1.5G` in megabytes, and `2h` or `90min` as a clock.
fn in_slurms_units(value: &str) -> Option<String> {
    let gigabytes =
        value.to_lowercase().trim_end_matches(['i', 'b']).strip_suffix('g').and_then(|n| n.parse::<f64>().ok());
    match gigabytes {
        Some(amount) => Some(format!("{}M", (amount * 1024.0).ceil())),
        None => parse_duration(value).ok().map(|duration| long_clock(duration.as_secs())),
    }
}

/// One dash before a letter and two before a name, which is in lower case and has no underscores.
fn with_right_dashes(word: &str) -> Option<Vec<String>> {
    let bare = word.trim_start_matches('-');
    let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    let long = format!("--{}", name.to_lowercase().replace('_', "-"));
    match (name.len(), value) {
        (0, _) => None,
        // A letter by itself is more likely a stray unit or name than an option.
        (1, None) if bare == word => None,
        (1, _) => Some([format!("-{name}")].into_iter().chain(value.map(String::from)).collect()),
        (_, None) => Some(vec![long]),
        (_, Some(value)) => Some(vec![format!("{long}={value}")]),
    }
}

/// `-J my job` and `--comment=a few words`.
fn with_value_in_quotes(words: &[String]) -> Option<Vec<String>> {
    let option = words.iter().rposition(|word| word.starts_with('-'))?;
    let value = if words[option].contains('=') { option } else { option + 1 };
    let takes_prose = ["-J", "--job", "--comment", "-o", "--out", "-e", "--err", "-D", "--chdir"];
    let is_likely = takes_prose.iter().any(|name| words[option].starts_with(name)) && value + 1 < words.len();
    is_likely.then(|| [&words[..value], &[words[value..].join(" ")]].concat())
}
