//! Amounts of bytes and of CPU time, as accounting prints them.

use std::str::FromStr;

use drover_model::time::long_clock;
use drover_model::{Megabytes, SpellingError};

const SUFFIXES: [&str; 6] = ["", "K", "M", "G", "T", "P"];
const MEGA: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Units {
    /// The largest that loses nothing.
    #[default]
    Fitting,
    /// Those that the amount was counted in.
    Original,
    /// This power of 1024.
    Fixed(usize),
}

impl FromStr for Units {
    type Err = SpellingError;

    /// Only the first letter counts, so `GB` and `giga` will do.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let power = text.get(..1).and_then(|letter| SUFFIXES.iter().position(|it| it.eq_ignore_ascii_case(letter)));
        power.map(Units::Fixed).ok_or_else(|| SpellingError::new(text, "one of K, M, G, T and P"))
    }
}

impl Units {
    pub fn count(self, count: u64) -> String {
        self.amount(count as f64, 0)
    }

    pub fn memory(self, memory: Megabytes) -> String {
        self.amount(memory.0 as f64, MEGA)
    }

    /// sacct counts what was read and written in megabytes, and converts only what exceeds one.
    pub fn traffic(self, bytes: u64) -> String {
        match bytes {
            1..=0x10_0000 => format!("{:.2}M", bytes as f64 / f64::from(1 << 20)),
            _ => self.amount(bytes as f64 / f64::from(1 << 20), MEGA),
        }
    }

    fn amount(self, mut amount: f64, mut power: usize) -> String {
        match self {
            _ if amount == 0.0 => return "0".into(),
            Units::Original => {}
            Units::Fixed(wanted) => (amount, power) = (amount * 1024f64.powi(power as i32 - wanted as i32), wanted),
            // A half counts as fitting: 1536M is 1.50G.
            Units::Fitting => {
                while amount >= 1024.0 && amount.trunc() % 512.0 == 0.0 && power + 1 < SUFFIXES.len() {
                    (amount, power) = (amount / 1024.0, power + 1);
                }
            }
        }
        let decimals = if amount.fract() == 0.0 { 0 } else { 2 };
        format!("{amount:.decimals$}{}", SUFFIXES[power])
    }
}

/// `01:02.345`, but without the fraction from an hour on, or where there is none.
pub fn cpu_clock(millis: u64) -> String {
    match (millis / 1000, millis % 1000) {
        (seconds @ ..3600, fraction @ 1..) => format!("{:02}:{:02}.{fraction:03}", seconds / 60, seconds % 60),
        (seconds, _) => long_clock(seconds),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fitting_unit_loses_nothing() {
        let shown = [0, 512, 1500, 1536, 2048, 1 << 20].map(|amount| Units::Fitting.memory(Megabytes(amount)));
        assert_eq!(shown, ["0", "512M", "1500M", "1.50G", "2G", "1T"]);
        assert_eq!([28359, 10_792_960, 1 << 62].map(|bytes| Units::Fitting.count(bytes)), ["28359", "10540K", "4096P"]);
    }

    #[test]
    fn chosen_units() {
        let shown = ["k", "M", "GB"].map(|unit| unit.parse::<Units>().unwrap().memory(Megabytes(3000)));
        assert_eq!(shown, ["3072000K", "3000M", "2.93G"]);
        assert_eq!(Units::Original.memory(Megabytes(2048)), "2048M");
        assert!(["", "X", "é"].iter().all(|text| text.parse::<Units>().is_err()));
    }

    #[test]
    fn small_traffic_stays_in_megabytes() {
        assert_eq!([0, 28359, 1_685_840].map(|bytes| Units::Fixed(1).traffic(bytes)), ["0", "0.03M", "1646.33K"]);
    }

    #[test]
    fn cpu_time_has_a_fraction_below_an_hour() {
        let shown = [0, 42, 62_000, 62_345, 3_600_500, 90_000_000].map(cpu_clock);
        assert_eq!(shown, ["00:00:00", "00:00.042", "00:01:02", "01:02.345", "01:00:00", "1-01:00:00"]);
    }
}
