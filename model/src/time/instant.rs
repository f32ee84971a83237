//! The many ways in which Slurm's commands take an instant.

use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::{Timestamp, parse_duration};
use crate::SpellingError;
use crate::text::whole_number;

const NAMED_HOURS: [(&str, i8); 5] = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];

impl Timestamp {
    /// For looking back: a time of day without a date is today's, and a date without a year is this year's.
    pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, SpellingError> {
        read(text, now, zone, false)
    }

    /// For planning: what is left out makes it the next such instant.
    pub fn parse_ahead(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, SpellingError> {
        read(text, now, zone, true)
    }

    /// A spelling that means the same in every zone and at any time.
    pub fn unambiguous(self) -> String {
        format!("uts{}", self.0 / 1000)
    }
}

fn read(text: &str, now: Timestamp, zone: &TimeZone, looks_ahead: bool) -> Result<Timestamp, SpellingError> {
    let lower = text.trim().trim_matches(['"', '\'']).to_lowercase();
    let instant = match (lower.strip_prefix("now"), lower.strip_prefix("uts")) {
        (Some(offset), _) => shifted(now, &offset.replace(' ', "")),
        (_, Some(seconds)) => whole_number(seconds).map(|seconds| Timestamp(0) + Duration::from_secs(seconds)),
        _ => on_the_calendar(&lower, now, zone, looks_ahead),
    };
    let is_printable = |instant: &Timestamp| jiff::Timestamp::from_millisecond(instant.0).is_ok();
    let expected = "a time such as 2026-03-04T05:06, 14:30, 03/04, tomorrow or now+2hours";
    instant.filter(is_printable).ok_or_else(|| SpellingError::new(text, expected))
}

fn shifted(now: Timestamp, offset: &str) -> Option<Timestamp> {
    let span = |text: &str| whole_number(text).map(Duration::from_secs).or(parse_duration(text).ok());
    match offset.split_at_checked(1) {
        Some(("+", text)) => Some(now + span(text)?),
        Some(("-", text)) => Some(now - span(text)?),
        _ => offset.is_empty().then_some(now),
    }
}

fn on_the_calendar(text: &str, now: Timestamp, zone: &TimeZone, looks_ahead: bool) -> Option<Timestamp> {
    let present = jiff::Timestamp::from_millisecond(now.0).ok()?.to_zoned_datetime(zone.clone()).datetime();
    let (mut date, mut time) = (None, None);
    for word in words(text) {
        let is_repeated = match time_of_day(&word) {
            Some(read) => time.replace(read).is_some(),
            None => date.replace(day(&word, present.date(), looks_ahead)?).is_some(),
        };
        if is_repeated {
            return None;
        }
    }
    let date = match (date, time) {
        (Some(date), _) => date,
        (None, Some(time)) if looks_ahead && time.with().subsec_nanosecond(0).build().ok()? < present.time() => {
            present.date().tomorrow().ok()?
        }
        (None, time) => time.map(|_| present.date())?,
    };
    Some(Timestamp(zone.to_timestamp(date.to_datetime(time.unwrap_or_default())).ok()?.as_millisecond()))
}

/// A `T` or a `-` may stand between the date and the time, and a blank before `am` or `pm`.
fn words(text: &str) -> Vec<String> {
    let mut text = text.replace(" am", "am").replace(" pm", "pm");
    let hour = text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let after_date = |index: &usize| text[..*index].ends_with(|c: char| c.is_ascii_digit());
    let joint = match hour {
        Some(hour) => text[..hour].strip_suffix(['t', '-']).map(str::len),
        None => text.find('t').filter(after_date),
    };
    if let Some(joint) = joint {
        text.replace_range(joint..=joint, " ");
        text += if hour.is_none() { ":00" } else { "" };
    }
    text.split_whitespace().map(String::from).collect()
}

fn time_of_day(word: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| *name == word) {
        return Time::new(*hour, 0, 0, 0).ok();
    }
    let halves = [("am", 0), ("pm", 12)];
    let half = halves.iter().find_map(|(suffix, hours)| Some((word.strip_suffix(suffix)?, *hours)));
    let parts: Vec<i8> = half.map_or(word, |half| half.0).split(':').map(whole_number).collect::<Option<_>>()?;
    let (hour, minute, second) = match parts[..] {
        [hour] if half.is_some() => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = half.map_or(Some(hour), |(_, hours)| (hour <= 12).then_some(hour % 12 + hours))?;
    Time::new(hour, minute, second, 0).ok()
}

fn day(word: &str, today: Date, looks_ahead: bool) -> Option<Date> {
    let parts: Vec<&str> = match (word, word.len()) {
        ("today", _) => return Some(today),
        ("tomorrow", _) => return today.tomorrow().ok(),
        (_, 4 | 6) if whole_number::<u32>(word).is_some() => {
            (0..word.len()).step_by(2).map(|at| &word[at..at + 2]).collect()
        }
        _ => word.split(['-', '/', '.']).collect(),
    };
    let date = |year: i16, month: &str, day: &str| Date::new(year, whole_number(month)?, whole_number(day)?).ok();
    match parts[..] {
        [year, month, day] if year.len() == 4 => date(whole_number(year)?, month, day),
        [month, day, year] if year.len() == 2 => date(2000 + whole_number::<i16>(year)?, month, day),
        [month, day, year] if year.len() == 4 => date(whole_number(year)?, month, day),
        [month, day] if !word.contains('-') => match date(today.year(), month, day) {
            Some(past) if looks_ahead && past < today => date(today.year() + 1, month, day),
            other => other,
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn instants_are_read_in_the_given_zone() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = Timestamp::parse("2026-03-04T05:06:07", Timestamp(0), &zone).unwrap();
        assert_eq!(now.format(&TimeZone::UTC), "2026-03-04T03:06:07");
        let cases = [
            ("now-1hour", "2026-03-04T04:06:07", "2026-03-04T04:06:07"),
            ("now+2days", "2026-03-06T05:06:07", "2026-03-06T05:06:07"),
            ("now-7", "2026-03-04T05:06:00", "2026-03-04T05:06:00"),
            ("today", "2026-03-04T00:00:00", "2026-03-04T00:00:00"),
            ("midnight", "2026-03-04T00:00:00", "2026-03-05T00:00:00"),
            ("teatime", "2026-03-04T16:00:00", "2026-03-04T16:00:00"),
            ("tomorrow noon", "2026-03-05T12:00:00", "2026-03-05T12:00:00"),
            ("4:30", "2026-03-04T04:30:00", "2026-03-05T04:30:00"),
            ("2:30 PM", "2026-03-04T14:30:00", "2026-03-04T14:30:00"),
            ("2025-01-02", "2025-01-02T00:00:00", "2025-01-02T00:00:00"),
            ("2027-01-02T03", "2027-01-02T03:00:00", "2027-01-02T03:00:00"),
            ("0102", "2026-01-02T00:00:00", "2027-01-02T00:00:00"),
            ("12/31/27-23:59", "2027-12-31T23:59:00", "2027-12-31T23:59:00"),
        ];
        for (text, back, ahead) in cases {
            assert_eq!(Timestamp::parse(text, now, &zone).unwrap().format(&zone), back, "{text}");
            assert_eq!(Timestamp::parse_ahead(text, now, &zone).unwrap().format(&zone), ahead, "{text}");
        }
        assert_eq!(Timestamp::parse(&now.unambiguous(), Timestamp(0), &TimeZone::UTC), Ok(now));
        for text in ["", "soon", "25:00", "2026-02-30", "noon noon", "now+", "13pm"] {
            assert!(Timestamp::parse(text, now, &zone).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_accepted_as_an_instant_can_be_printed(text in "(now|uts)?[-+:/0-9Tdhé ]{0,24}") {
            if let Ok(instant) = Timestamp::parse_ahead(&text, Timestamp(0), &TimeZone::UTC) {
                prop_assert_ne!(instant.format(&TimeZone::UTC), "Unknown");
            }
        }
    }
}
