//! Words that may be cut short.

pub use drover_model::text::begins;

/// A word whose capitals must be typed, as in `REConfigure`, and what it stands for.
pub type Keyword<T> = (&'static str, T);

/// Whether `typed` begins `keyword` and covers its capitals.
pub fn abbreviates(typed: &str, keyword: &str) -> bool {
    begins(typed, keyword) && !keyword[typed.len()..].contains(|letter: char| letter.is_ascii_uppercase())
}

/// The meaning of the first keyword that `typed` abbreviates.
pub fn meaning<T: Copy>(typed: &str, keywords: &[Keyword<T>]) -> Option<T> {
    keywords.iter().find(|(keyword, _)| abbreviates(typed, keyword)).map(|(_, meaning)| *meaning)
}

/// The one of `keywords`, which blanks divide, that `typed` abbreviates. It comes in lower case.
pub fn among(typed: &str, keywords: &str) -> Option<String> {
    keywords.split_whitespace().find(|keyword| abbreviates(typed, keyword)).map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_capitals_must_be_typed() {
        for (typed, is_enough) in [("rec", true), ("ReConFig", true), ("re", false), ("reconfigured", false)] {
            assert_eq!(abbreviates(typed, "REConfigure"), is_enough, "{typed}");
        }
        assert!(!abbreviates("", "Update") && !abbreviates("é", "Update"));
    }
}
