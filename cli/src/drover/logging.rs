//! The daemons' log, on standard error: a line for each event, as text or as JSON.

use std::fmt::Debug;
use std::io::{self, Write};

use anyhow::{Context, bail};
use drover_model::text::{excerpt, printable};
use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use crate::output::disarmed;

/// Variables and not options, so that the spawner and a local cluster's daemons inherit them.
const LEVEL_VARIABLE: &str = "DROVER_LOG";
const FORMAT_VARIABLE: &str = "DROVER_LOG_FORMAT";

fn setting(variable: &str, default: &str) -> String {
    std::env::var(variable).ok().filter(|text| !text.is_empty()).unwrap_or(default.into())
}

pub fn start_logging() -> anyhow::Result<()> {
    let level: Level = setting(LEVEL_VARIABLE, "info")
        .parse()
        .ok()
        .with_context(|| format!("{LEVEL_VARIABLE} must be error, warn, info or debug"))?;
    // Libraries would tell of every frame and statement, with users' scripts in them.
    let filter = Targets::new().with_target("drover", level).with_default(LevelFilter::INFO.min(level.into()));
    // A log that cannot be written, as on a full disk, must not take the daemon down.
    let layer = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    let layer = match setting(FORMAT_VARIABLE, "text").as_str() {
        "text" => layer.fmt_fields(debug_fn(message_alone)).with_writer(|| Line { is_json: false }).boxed(),
        "json" => layer.json().flatten_event(true).with_writer(|| Line { is_json: true }).boxed(),
        other => bail!("{FORMAT_VARIABLE} must be text or json, not '{}'", excerpt(other)),
    };
    tracing_subscriber::registry().with(layer.with_filter(filter)).init();
    Ok(())
}

/// The other fields repeat it, for programs.
fn message_alone(line: &mut Writer, field: &Field, value: &dyn Debug) -> std::fmt::Result {
    if field.name() == "message" { write!(line, "{value:?}") } else { Ok(()) }
}

/// It is given each event whole, and keeps that to one line whoever's words it quotes.
struct Line {
    is_json: bool,
}

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = if self.is_json { disarmed(text.trim_end()) } else { printable(text.trim_end()) };
        io::stderr().write_all(format!("{line}\n").as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
