//! The `[health.ports]` table, and what `[node."NODES"]` expects of ports.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use crate::Severity;
use crate::config::source::{ConfigError, Source, Text};
use crate::survey::{CounterLimit, PortWatch, Rate};
use crate::text::{excerpt, likely, whole_number};
use crate::time::parse_duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

const DEFAULT_LIMITS: [(&str, Severity, u64, Duration); 6] = [
    ("excessive_buffer_overrun_errors", Severity::Fatal, 0, SECOND),
    ("local_link_integrity_errors", Severity::Fatal, 0, SECOND),
    ("symbol_error", Severity::Fatal, 120, Duration::from_secs(3600)),
    ("link_error_recovery", Severity::Degraded, 5, MINUTE),
    ("port_rcv_errors", Severity::Degraded, 10, SECOND),
    ("port_xmit_discards", Severity::Degraded, 100, SECOND),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortChecks {
    /// Each is a percentage of the node's own best.
    pub min_rate: u8,
    pub min_mtu: u8,
    pub min_pcie: u8,
    pub min_gpu_lanes: u8,
    pub watch: PortWatch,
}

type Limits = BTreeMap<Spanned<String>, Text>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct PortsTable {
    /// How much of its best rate a port must keep. Default: `"100%"`
    min_rate: Option<Text>,
    /// The same for its MTU. Default: `"100%"`
    min_mtu: Option<Text>,
    /// The same for an adapter's PCIe link; `"0%"` is off. Default: `"100%"`
    min_pcie: Option<Text>,
    /// The same for a GPU's lanes; `"0%"` is off. Default: `"100%"`
    min_gpu_lanes: Option<Text>,
    /// A link that drops more often flaps; or `"off"`. Default: `"2/10m"`
    max_drops: Option<Text>,
    /// How often counters with a limit are read. Default: `"1s"`
    counter_interval: Option<Text>,
    /// Ports that are shown, but not judged or counted as RDMA. Default: `[]`
    ignore_ports: Option<Vec<Text>>,
    /// Limits for any file in a port's `counters` or `hw_counters`. A counter that is named loses its default. Default: [as listed](ports.md#error-counters)
    #[serde(default)]
    fatal_counters: Limits,
    /// The same for a fault that only drains. Default: [as listed](ports.md#error-counters)
    #[serde(default)]
    degraded_counters: Limits,
    /// The same for a warning. Default: [as listed](ports.md#error-counters)
    #[serde(default)]
    warning_counters: Limits,
}

impl Default for PortChecks {
    fn default() -> Self {
        let limit = |(name, severity, count, per): (&str, _, _, _)| CounterLimit {
            counter: name.into(),
            severity,
            most: Rate { count, per },
        };
        let watch = PortWatch {
            limits: DEFAULT_LIMITS.map(limit).into(),
            max_drops: Some(Rate { count: 2, per: 10 * MINUTE }),
            counter_interval: SECOND,
            linger: MINUTE,
            ignored: Vec::new(),
        };
        PortChecks { min_rate: 100, min_mtu: 100, min_pcie: 100, min_gpu_lanes: 100, watch }
    }
}

impl PortChecks {
    pub(super) fn read(
        &mut self,
        source: &Source,
        table: &PortsTable,
        quiet_period: Duration,
    ) -> Result<(), ConfigError> {
        source.set(&mut self.min_rate, &table.min_rate, percentage)?;
        source.set(&mut self.min_mtu, &table.min_mtu, percentage)?;
        source.set(&mut self.min_pcie, &table.min_pcie, percentage)?;
        source.set(&mut self.min_gpu_lanes, &table.min_gpu_lanes, percentage)?;
        let watch = &mut self.watch;
        watch.linger = quiet_period.clamp(SECOND, MINUTE);
        source.set(&mut watch.max_drops, &table.max_drops, rate_or_off)?;
        source.set(&mut watch.counter_interval, &table.counter_interval, interval)?;
        if let Some(patterns) = &table.ignore_ports {
            watch.ignored = patterns.iter().map(|text| source.read(text, port_pattern)).collect::<Result<_, _>>()?;
        }

        let tables = [
            (Severity::Fatal, &table.fatal_counters),
            (Severity::Degraded, &table.degraded_counters),
            (Severity::Warning, &table.warning_counters),
        ];
        watch.limits.retain(|old| !tables.iter().any(|(_, limits)| limits.contains_key(old.counter.as_str())));
        for (severity, limits) in tables {
            for (key, value) in limits {
                let counter = counter_name(key.get_ref()).map_err(|error| source.error(key.span().start, error))?;
                let most = source.read(value, rate_or_off)?;
                watch.limits.extend(most.map(|most| CounterLimit { counter, severity, most }));
            }
        }
        Ok(())
    }
}

fn percentage(text: &str) -> Result<u8, String> {
    let percent = crate::text::percent(text);
    percent.filter(|it| *it <= 100).ok_or_else(|| format!("'{}' is not a percentage such as \"50%\"", excerpt(text)))
}

fn rate_or_off(text: &str) -> Result<Option<Rate>, String> {
    (text != "off").then(|| text.parse()).transpose()
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    Some(interval).filter(|it| *it >= SECOND).ok_or_else(|| "counters are read at most once a second".into())
}

fn is_plain(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Drivers have counters of their own, so any name goes, but for a near miss that would silently watch nothing.
fn counter_name(text: &str) -> Result<String, String> {
    match likely(text, DEFAULT_LIMITS.map(|limit| limit.0)) {
        _ if !is_plain(text) => Err(format!("'{}' is not the name of a counter", excerpt(text))),
        Some(known) if known != text => Err(format!("unknown counter '{text}'; did you mean '{known}'?")),
        _ => Ok(text.into()),
    }
}

fn port_pattern(text: &str) -> Result<String, String> {
    let is_valid = match text.split_once(':') {
        Some((device, number)) => is_plain(device) && whole_number::<u32>(number).is_some(),
        None => text == "*" || is_plain(text.strip_suffix('*').unwrap_or(text)),
    };
    let example = "a device or port such as \"mlx5_0\", \"mlx4_0:2\" or \"mlx5_an*\"";
    is_valid.then(|| text.into()).ok_or_else(|| format!("'{}' is not {example}", excerpt(text)))
}

/// Megabits a second from `400`, `2.5` or `100 Gb/s`.
pub(in crate::config) fn link_rate(text: &str) -> Result<u32, String> {
    let number = ["Gb/sec", "Gb/s", "G"].iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text);
    let gigabits = number.trim_end().parse::<f64>().ok().filter(|rate| (0.0..1e6).contains(rate));
    let megabits = gigabits.map(|rate| (rate * 1000.0).round() as u32);
    megabits.ok_or_else(|| format!("'{}' is not a link's rate such as \"100 Gb/s\"", excerpt(text)))
}

#[cfg(test)]
mod tests {
    use crate::PortId;
    use crate::config::Config;

    fn read(lines: &str) -> Result<super::PortChecks, String> {
        let config = Config::default().with_file(&format!("[health.ports]\n{lines}"));
        config.map(|config| config.health.ports).map_err(|error| error.to_string())
    }

    #[test]
    fn a_counter_that_is_named_has_only_the_limits_that_it_is_given() {
        let lines = "fatal_counters = { symbol_error = '9/m', local_link_integrity_errors = 'off' }\n\
                     [health.ports.warning_counters]\nsymbol_error = 0\nport_rcv_errors = '1/s'\nout_of_buffer = '5/2h'";
        let limits = read(lines).unwrap().watch.limits;
        let shown: Vec<_> = limits.iter().map(|it| format!("{:?} {} {}", it.severity, it.counter, it.most)).collect();
        let expected = [
            "Fatal excessive_buffer_overrun_errors 0 a second",
            "Degraded link_error_recovery 5 a minute",
            "Degraded port_xmit_discards 100 a second",
            "Fatal symbol_error 9 a minute",
            "Warning out_of_buffer 5 in 2h",
            "Warning port_rcv_errors 1 a second",
            "Warning symbol_error 0 a second",
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn ports_are_ignored_by_device_number_or_prefix() {
        let watch = read("ignore_ports = ['mlx5_1', 'mlx4_0:2', 'rxe*']").unwrap().watch;
        let ports = [("mlx5_1", 1), ("mlx5_10", 1), ("mlx4_0", 1), ("mlx4_0", 2), ("rxe0", 1)];
        let ignored = ports.map(|(device, number)| watch.ignores(&PortId { device: device.into(), number }));
        assert_eq!(ignored, [true, false, false, true, true]);
    }

    #[test]
    fn mistakes_are_named_with_their_line() {
        let cases = [
            ("min_rate = 50", "line 2: '50' is not a percentage"),
            ("max_drops = 3", "line 2: '3' is not a rate"),
            ("counter_interval = '10ms'", "line 2: counters are read at most once a second"),
            ("ignore_ports = ['mlx5_0:x']", "line 2: 'mlx5_0:x' is not a device or port"),
            ("fatal_counters = { '../state' = 0 }", "line 2: '../state' is not the name of a counter"),
            ("[health.ports.fatal_counters]\nsymbol_errors = 0", "line 3: unknown counter 'symbol_errors'; did you"),
            ("[health.ports.fatal_counters]\nsymbol_error = 120", "line 3: '120' is not a rate"),
            ("[node.a]\nrdma_rate = 'fast'", "line 3: 'fast' is not a link's rate"),
        ];
        for (lines, start) in cases {
            let error = read(lines).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
