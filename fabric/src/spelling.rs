//! How sysfs spells a port's attributes.

use drover_model::{LinkLayer, PortState};

/// `LinkUp` from `5: LinkUp`. The word is trusted over the number, which some drivers get wrong.
pub fn word(text: &str) -> &str {
    text.split_once(':').map_or(text, |(_, word)| word).trim()
}

pub fn state(text: Option<&str>) -> PortState {
    match text.map(word) {
        Some("DOWN") => PortState::Down,
        Some("INIT") => PortState::Init,
        Some("ARMED") => PortState::Armed,
        Some("ACTIVE") => PortState::Active,
        Some("ACTIVE_DEFER") => PortState::ActiveDefer,
        _ => PortState::Unknown,
    }
}

pub fn link_layer(text: Option<&str>) -> LinkLayer {
    match text {
        Some("InfiniBand") => LinkLayer::InfiniBand,
        Some("Ethernet") => LinkLayer::Ethernet,
        _ => LinkLayer::Unknown,
    }
}

/// 2500 megabits a second and `1X SDR` from `2.5 Gb/sec (1X SDR)`.
pub fn rate(text: &str) -> (Option<u32>, Option<String>) {
    let gigabits = text.split_once(" Gb/sec").and_then(|(number, _)| number.parse::<f64>().ok());
    let width = text.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map(|(width, _)| width.to_owned());
    (gigabits.filter(|rate| (0.0..1e6).contains(rate)).map(|rate| (rate * 1000.0).round() as u32), width)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn rates_as_the_kernel_prints_them(tenths in 0u32..20_000, width in "(1|2|4|8|12)X( [A-Z]DR(10)?)?") {
            let fraction = if tenths % 10 == 0 { String::new() } else { format!(".{}", tenths % 10) };
            let text = format!("{}{fraction} Gb/sec ({width})", tenths / 10);
            prop_assert_eq!(rate(&text), (Some(tenths * 100), Some(width)));
        }

        #[test]
        fn only_the_word_active_is_active(text in ".{0,12}") {
            prop_assert!(state(Some(&text)) != PortState::Active || text.contains("ACTIVE"));
        }
    }
}
