//! Printing, and the spellings that several commands share.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;

use drover_model::Timestamp;
use drover_model::text::{excerpt, joined, printable, steers};
use drover_transport::now;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;

use crate::failure::Failure;

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    offer(text).map(drop)
}

/// Like `print`, and tells whether anybody still reads.
pub fn offer(text: impl AsRef<[u8]>) -> Result<bool, Failure> {
    match text.as_ref() {
        plain if plain.is_ascii() && !plain.contains(&0x7f) => write_out(plain),
        other => write_out(disarmed(&String::from_utf8_lossy(other)).as_bytes()),
    }
}

/// Escapes what `steers` and yet is allowed in JSON's strings, in JSON's way. Drover's own words have none of that.
pub fn disarmed(text: &str) -> Cow<'_, str> {
    let is_armed = |c: char| c > '~' && steers(c);
    if !text.contains(is_armed) {
        return text.into();
    }
    text.chars().map(|c| if is_armed(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

/// The very bytes. It tells whether anybody still reads.
pub fn write_out(bytes: &[u8]) -> Result<bool, Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::new(error).within("cannot write the output")),
    }
}

/// A file or a pipe gets the very bytes, but a user's script must not steer an administrator's terminal.
pub fn print_foreign(bytes: &[u8]) -> Result<bool, Failure> {
    if !std::io::stdout().is_terminal() {
        return write_out(bytes);
    }
    let line = |line: &str| joined(line.split('\t').map(printable), "\t");
    offer(joined(String::from_utf8_lossy(bytes).split('\n').map(line), "\n"))
}

/// Writes a line to standard error in one piece, so that it is not torn by other writers.
pub fn complain(line: impl Display) {
    std::io::stderr().write_all(disarmed(&format!("{line}\n")).as_bytes()).ok();
}

/// Whether the column with this title holds what a user wrote.
fn is_free_text(title: &str) -> bool {
    const TITLES: &str = "account admincomment command comment constraints descr extra features info jobname name org \
        qos reason stderr stdin stdout submitline systemcomment wckey where workdir";
    let title = title.replace(['_', ' '], "");
    TITLES.split(' ').any(|known| known.eq_ignore_ascii_case(&title))
}

/// A cell for a program that splits lines at `delimiter`, in which a user's text cannot pass for further cells.
pub fn one_cell<'a>(title: &str, text: Cow<'a, str>, delimiter: &str) -> Cow<'a, str> {
    match !delimiter.is_empty() && text.contains(delimiter) && is_free_text(title) {
        true => text.replace(delimiter, &delimiter.escape_unicode().to_string()).into(),
        false => text,
    }
}

enum TimeFormat {
    Standard,
    /// The nearer to today, the more of the time and the less of the date.
    Relative,
    Pattern(String),
}

static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

static TIME_FORMAT: LazyLock<TimeFormat> =
    LazyLock::new(|| match std::env::var("SLURM_TIME_FORMAT").unwrap_or_default().as_str() {
        "" | "standard" => TimeFormat::Standard,
        "relative" => TimeFormat::Relative,
        pattern if pattern.contains('%') => TimeFormat::Pattern(pattern.into()),
        other => {
            let expected = "standard, relative or a pattern with %";
            complain(format_args!("error: invalid SLURM_TIME_FORMAT = '{}': it is not {expected}", excerpt(other)));
            TimeFormat::Standard
        }
    });

impl TimeFormat {
    fn pattern(&self, days_ahead: i64) -> &str {
        match self {
            TimeFormat::Standard => "%Y-%m-%dT%H:%M:%S",
            TimeFormat::Pattern(pattern) => pattern,
            TimeFormat::Relative => match days_ahead {
                -1 => "Ystday %H:%M",
                0 => "%H:%M:%S",
                1 => "Tomorr %H:%M",
                2..=6 => "%a %H:%M",
                -365..=365 => "%-d %b %H:%M",
                _ => "%-d %b %Y",
            },
        }
    }

    /// As strftime(3) in the C locale, which prints what it does not know as it stands.
    fn spell(&self, instant: Timestamp, now: Timestamp, zone: &TimeZone) -> Option<String> {
        let local = |at: Timestamp| Some(jiff::Timestamp::from_millisecond(at.0).ok()?.to_zoned_datetime(zone.clone()));
        let time = local(instant)?;
        let days_ahead = time.date().duration_since(local(now)?.date()).as_hours() / 24;
        let manner = Config::new().custom(PosixCustom::new()).lenient(true);
        BrokenDownTime::from(&time).to_string_with_config(&manner, self.pattern(days_ahead)).ok()
    }
}

/// In the spelling that `SLURM_TIME_FORMAT` chooses.
pub fn local_time(instant: Timestamp) -> String {
    TIME_FORMAT.spell(instant, now(), &ZONE).unwrap_or_else(|| "Unknown".into())
}

/// `Wed Mar 04 05:06:07 2026`, whatever `SLURM_TIME_FORMAT` says.
pub fn long_date(instant: Timestamp) -> String {
    instant.strftime("%a %b %d %H:%M:%S %Y", &ZONE)
}

/// Slurm's word for a value that is not set.
pub fn or_null(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "(null)".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// 2026-03-04T05:06:07, a Wednesday.
    const NOW: Timestamp = Timestamp(1_772_600_767_000);

    #[test]
    fn relative_times() {
        let spell =
            |days: i64| TimeFormat::Relative.spell(Timestamp(NOW.0 + days * 86_400_000), NOW, &TimeZone::UTC).unwrap();
        let expected = ["2 Mar 05:06", "Ystday 05:06", "05:06:07", "Tomorr 05:06", "Tue 05:06", "5 Mar 2027"];
        assert_eq!([-2, -1, 0, 1, 6, 366].map(spell), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_pattern_is_spelt(pattern in "(%[-_^#:.0-9]{0,4}[a-zA-Zé%]?|[a ])*") {
            let spelt = TimeFormat::Pattern(format!("%Y {pattern}")).spell(NOW, NOW, &TimeZone::UTC);
            prop_assert!(spelt.is_some_and(|text| text.starts_with("2026 ")));
        }
    }
}
