//! Values that the options of several commands take.

use std::str::FromStr;

use drover_model::text::whole_number;
pub use drover_model::text::yes_or_no;
use drover_model::{SpellingError, limits};
use nix::sys::signal::Signal;

pub fn count(text: &str) -> Result<u32, SpellingError> {
    let count = whole_number(text).filter(|count| (1..=limits::COUNT).contains(count));
    count.ok_or_else(|| SpellingError::new(text, format!("a number from 1 to {}", limits::COUNT)))
}

/// The items of a list with commas.
pub fn words(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// For a filter. An empty list would select everything, which is not what an unset shell variable should do.
pub fn some_words(text: &str) -> Result<Vec<String>, SpellingError> {
    Some(words(text))
        .filter(|words| !words.is_empty())
        .ok_or_else(|| SpellingError::new(text, "a list of one or more names"))
}

pub fn list<T: FromStr<Err = SpellingError>>(text: &str) -> Result<Vec<T>, SpellingError> {
    some_words(text)?.iter().map(|word| word.parse()).collect()
}

pub fn some_nodes(text: &str) -> Result<Vec<drover_model::NodeName>, SpellingError> {
    some_words(text).and_then(|_| drover_model::hostlist::expand(text))
}

/// `USR1`, `SIGUSR1` or `10`.
pub fn signal(text: &str) -> Result<u8, SpellingError> {
    let name = format!("SIG{}", text.to_uppercase().trim_start_matches("SIG"));
    let number =
        whole_number(text).filter(|number| *number <= 64).or(name.parse::<Signal>().ok().map(|signal| signal as u8));
    number.ok_or_else(|| SpellingError::new(text, "a signal's name or number"))
}

pub fn own_uid() -> String {
    nix::unistd::geteuid().to_string()
}
