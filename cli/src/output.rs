//! Printing, and the spellings that several commands share.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use drover_model::{Resources, Timestamp};
use jiff::tz::TimeZone;

use crate::failure::Failure;

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::new(error).within("cannot write the output"))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error in one piece, so that it is not torn by other writers.
pub fn complain(line: impl Display) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

pub fn local_time(instant: Timestamp) -> String {
    instant.format(&TimeZone::system())
}

/// The line that long listings begin with.
pub fn date_line() -> String {
    drover_transport::now().strftime("%a %b %d %H:%M:%S %Y\n", &TimeZone::system())
}

/// Slurm's word for a value that is not set.
pub fn or_null(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "(null)".into())
}

/// `cpu=4,mem=2G,node=2,gres/gpu=1`, without what is zero.
pub fn trackable(resources: Resources, nodes: usize) -> String {
    let Resources { cpus, memory, gpus } = resources;
    let parts = [format!("cpu={cpus}"), format!("mem={memory}"), format!("node={nodes}"), format!("gres/gpu={gpus}")];
    drover_model::text::joined(parts.iter().filter(|part| !part.ends_with("=0")), ",")
}
