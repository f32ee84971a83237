//! A batch script as people really save it.

mod directives;
mod foreign;
mod markers;
mod places;
mod repairs;
#[cfg(test)]
mod tests;
mod words;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use directives::Remarks;
use drover_model::limits;
use drover_model::text::excerpt;
pub use places::Places;

use crate::failure::Failure;
use crate::options::Syntax;
use crate::slurm::job_options::JobOptions;

const NO_INTERPRETER: &str = "This does not look like a batch script";
const ONLY_BLANKS: &str = "Batch script contains only whitespace!";

pub struct Script {
    pub text: Vec<u8>,
    /// Where it came from, for messages. `None` for `--wrap`, whose text holds no directives.
    origin: Option<String>,
    /// The number that the `#!` line has in the user's editor.
    first_line: usize,
}

impl Script {
    pub fn wrapping(command: &str) -> Script {
        Script { text: format!("#!/bin/sh\n{command}\n").into(), origin: None, first_line: 1 }
    }

    pub fn from_file(path: &Path) -> Result<Script, Failure> {
        let origin = path.display().to_string();
        Script::read(
            File::open(path).map_err(|error| Failure::new(error).within(format!("Unable to open file {origin}")))?,
            &origin,
        )
    }

    /// Mends what editors add: a byte order mark, DOS line breaks, and blank lines before the `#!`.
    pub fn read(source: impl Read, origin: &str) -> Result<Script, Failure> {
        let mut bytes = Vec::new();
        let read = source.take(limits::SCRIPT as u64 + 1).read_to_end(&mut bytes);
        read.map_err(|error| Failure::new(error).within(format!("Unable to read {origin}")))?;
        limits::check_size("script", bytes.len(), limits::SCRIPT)?;
        let text = without_leading_blanks(&bytes);
        if text.is_empty() {
            return Err(Failure::new(if bytes.is_empty() { "Batch script is empty!" } else { ONLY_BLANKS }));
        }
        let first_line = 1 + bytes[..bytes.len() - text.len()].iter().filter(|byte| **byte == b'\n').count();
        check(text, origin, first_line).map_err(Failure::new)?;
        Ok(Script { text: mended(text), origin: Some(origin.into()), first_line })
    }

    pub fn apply_directives(&self, syntax: &Syntax<JobOptions>, options: &mut JobOptions) -> Result<Remarks, Failure> {
        directives::apply(self, syntax, options)
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n')
}

fn without_leading_blanks(bytes: &[u8]) -> &[u8] {
    let start = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    &bytes[start.len() - start.trim_start_matches(words::is_blank).len()..]
}

/// Whether `text`, which starts at line `number`, can be run.
fn check(text: &[u8], origin: &str, number: usize) -> Result<(), String> {
    let first = lines(text).next().unwrap_or_default().trim_ascii();
    let is_utf16 = [b"\xff\xfe", b"\xfe\xff", b"#\0", b"\0#"].iter().any(|start| text.starts_with(*start));
    Err(match first.strip_prefix(b"#!") {
        _ if is_utf16 => "The script is saved as UTF-16; save it as UTF-8".into(),
        None | Some([]) => format!("{NO_INTERPRETER}. {}", missing_interpreter(text, origin, number)),
        Some(_) if text.contains(&0) => "The script contains a NULL character, so it is not text".into(),
        Some(_) if first.contains(&b'\r') => "The script's lines end in CR alone; save it with Unix line breaks".into(),
        Some(_) => return Ok(()),
    })
}

fn missing_interpreter(text: &[u8], origin: &str, number: usize) -> String {
    let rule = "Its first line must name an interpreter, as #!/bin/sh does";
    let first = String::from_utf8_lossy(lines(text).next().unwrap_or_default());
    let path = first.trim_start_matches(['#', '!', ' ']).trim_end();
    let later = lines(text).zip(number..).find(|(line, _)| line.trim_ascii_start().starts_with(b"#!/"));
    match later {
        Some((_, later)) => format!("{rule}. {origin}, line {later}: move this #! line to the top"),
        None if path.starts_with("/bin/") || path.starts_with("/usr/bin/") => {
            format!("{rule}. {origin}, line {number}: did you mean '#!{}'?", excerpt(path))
        }
        None => rule.into(),
    }
}

/// With Unix line breaks, and with plain spaces in the line that the kernel splits.
fn mended(text: &[u8]) -> Vec<u8> {
    let mend = |(index, line): (usize, &[u8])| {
        let line = &line[..line.len() - line.iter().rev().take_while(|byte| **byte == b'\r').count()];
        match str::from_utf8(line) {
            Ok(interpreter) if index == 0 => {
                interpreter.replace(|c: char| words::is_blank(c) && !c.is_ascii(), " ").into_bytes()
            }
            _ => line.to_vec(),
        }
    };
    lines(text).enumerate().map(mend).collect::<Vec<_>>().join(&b'\n')
}
