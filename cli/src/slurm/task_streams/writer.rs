//! Writes the output of many tasks to few files, labelled if asked to, and with no line inside another.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use drover_model::Step;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::failure::Failure;

/// A line longer than this is written in parts.
const LONGEST_LINE: usize = 1 << 20;

/// One rank's standard output or standard error.
struct Channel {
    /// Into `Writer::files`.
    file: usize,
    label: String,
    /// What has come of a line that is not yet whole.
    partial: Vec<u8>,
    is_mid_line: bool,
}

pub struct Writer {
    /// `None` once writing to it has failed.
    files: Vec<Option<File>>,
    /// By rank, and whether it is standard error.
    channels: BTreeMap<(u32, bool), Channel>,
    /// With one task, or if asked to, output passes as it comes.
    waits_for_lines: bool,
}

impl Writer {
    /// To this process's own standard output and standard error.
    pub fn new(step: &Step, labels: bool, is_unbuffered: bool) -> io::Result<Writer> {
        let own = [io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?];
        let width = step.tasks().saturating_sub(1).to_string().len();
        let channel = |(rank, is_stderr): (u32, bool)| {
            let label = if labels { format!("{rank:width$}: ") } else { String::new() };
            ((rank, is_stderr), Channel { file: is_stderr.into(), label, partial: Vec::new(), is_mid_line: false })
        };
        Ok(Writer {
            files: own.map(|descriptor| Some(descriptor.into())).into(),
            channels: (0..step.tasks()).flat_map(|rank| [(rank, false), (rank, true)]).map(channel).collect(),
            waits_for_lines: step.tasks() > 1 && !is_unbuffered,
        })
    }

    /// Sends the channels for which `file` names one to that file.
    pub fn redirect(&mut self, appends: bool, file: impl Fn(u32, bool) -> Option<PathBuf>) -> Result<(), Failure> {
        let mut opened: HashMap<PathBuf, usize> = HashMap::new();
        for (&(rank, is_stderr), channel) in &mut self.channels {
            let Some(path) = file(rank, is_stderr) else { continue };
            if !opened.contains_key(&path) {
                let failed = |error| Failure::new(error).within(format!("cannot open {}", path.display()));
                self.files.push(Some(drover_nodeagent::create_output_file(&path, appends).map_err(failed)?));
            }
            channel.file = *opened.entry(path).or_insert(self.files.len() - 1);
        }
        Ok(())
    }

    pub fn ranks(&self) -> std::ops::Range<u32> {
        0..self.channels.len() as u32 / 2
    }

    /// Each file fails once, and is then left alone.
    pub fn write(&mut self, rank: u32, is_stderr: bool, data: &[u8], is_last: bool) -> io::Result<()> {
        let Some(channel) = self.channels.get_mut(&(rank, is_stderr)) else { return Ok(()) };
        channel.partial.extend(data);
        let whole = match self.waits_for_lines && !is_last && channel.partial.len() < LONGEST_LINE {
            true => channel.partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |index| index + 1),
            false => channel.partial.len(),
        };
        let mut text = Vec::new();
        for line in channel.partial[..whole].split_inclusive(|byte| *byte == b'\n') {
            text.extend(if channel.is_mid_line { &[] } else { channel.label.as_bytes() });
            text.extend(line);
            channel.is_mid_line = !line.ends_with(b"\n");
        }
        channel.partial.drain(..whole);
        if is_last && !channel.label.is_empty() && std::mem::take(&mut channel.is_mid_line) {
            text.push(b'\n');
        }
        let file = &mut self.files[channel.file];
        file.as_mut().map_or(Ok(()), |file| write_patiently(file, &text)).inspect_err(|_| *file = None)
    }
}

/// Whoever shares the descriptor may have made it non-blocking.
fn write_patiently(file: &mut File, mut text: &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        match file.write(text) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => text = &text[count..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE).ok();
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
