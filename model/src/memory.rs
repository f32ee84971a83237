//! Amounts of memory.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::SpellingError;
use crate::text::whole_number;

/// Units of 1024 × 1024 bytes, which Slurm calls megabytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Megabytes(pub u64);

impl Megabytes {
    pub fn times(self, count: u32) -> Megabytes {
        Megabytes(self.0.saturating_mul(count.into()))
    }
}

impl std::iter::Sum for Megabytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        Megabytes(amounts.fold(0, |total, amount| total.saturating_add(amount.0)))
    }
}

impl fmt::Display for Megabytes {
    /// Uses the largest unit that leaves a whole number.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0 => f.write_str("0"),
            amount if amount % (1 << 20) == 0 => write!(f, "{}T", amount >> 20),
            amount if amount % (1 << 10) == 0 => write!(f, "{}G", amount >> 10),
            amount => write!(f, "{amount}M"),
        }
    }
}

impl FromStr for Megabytes {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let amount = whole_number::<u64>(digits).and_then(|count| match unit.to_lowercase().as_str() {
            "k" | "kb" | "kib" => Some(count.div_ceil(1024)),
            "" | "m" | "mb" | "mib" => Some(count),
            "g" | "gb" | "gib" => count.checked_mul(1 << 10),
            "t" | "tb" | "tib" => count.checked_mul(1 << 20),
            _ => None,
        });
        amount.map(Megabytes).ok_or_else(|| SpellingError::new(text, "an amount of memory such as 500M or 4G"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn suffixes() {
        for (text, amount) in [("100", 100), ("1024K", 1), ("1k", 1), ("4gb", 4096), ("4Gb", 4096), ("1T", 1 << 20)] {
            assert_eq!(text.parse(), Ok(Megabytes(amount)), "{text}");
        }
        for text in ["lots", "", "G", "1.5G", "-1", "4GG", "99999999999999999T"] {
            assert!(text.parse::<Megabytes>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn printed_amounts_read_back(count in 0u64..5000, shift in 0..24) {
            let amount = Megabytes(count << shift);
            prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        }
    }
}
