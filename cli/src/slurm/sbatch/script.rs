//! A batch script as people really save it, and its `#SBATCH` lines.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use drover_model::limits;
use drover_model::text::excerpt;

use crate::failure::Failure;
use crate::options::Syntax;
use crate::output::complain;
use crate::slurm::job_options::{JobOptions, check_memory_options};

const MARKER: &[u8] = b"#SBATCH";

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
        let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let text = unmarked.trim_ascii_start();
        let is_utf16 = text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff");
        let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let complaint = match first_line.strip_prefix(b"#!").map(<[u8]>::trim_ascii) {
            _ if text.is_empty() => "Batch script is empty!",
            _ if is_utf16 => "The script is saved as UTF-16; save it as UTF-8",
            None | Some([]) => {
                "This does not look like a batch script. Its first line must name an interpreter, as #!/bin/sh does"
            }
            Some(_) if text.contains(&0) => "The script contains a NUL character, so it is not text",
            Some(interpreter) if interpreter.contains(&b'\r') => {
                "The script's lines end in CR alone; save it with Unix line breaks"
            }
            Some(_) => {
                let skipped = unmarked[..unmarked.len() - text.len()].iter().filter(|byte| **byte == b'\n').count();
                return Ok(Script {
                    text: with_unix_line_breaks(text),
                    origin: Some(origin.into()),
                    first_line: skipped + 1,
                });
            }
        };
        Err(Failure::new(complaint))
    }

    /// Directives count up to the first command.
    pub fn apply_directives(&self, syntax: &Syntax<JobOptions>, options: &mut JobOptions) -> Result<(), Failure> {
        let Some(origin) = &self.origin else { return Ok(()) };
        let is_directive = |line: &[u8]| {
            line.strip_prefix(MARKER).is_some_and(|rest| rest.first().is_none_or(|next| !next.is_ascii_alphanumeric()))
        };
        let is_command = |line: &[u8]| line.trim_ascii().first().is_some_and(|first| *first != b'#');
        let mut lines = self.text.split(|byte| *byte == b'\n').zip(self.first_line..);
        let mut names = Vec::new();
        for (line, number) in
            lines.by_ref().take_while(|(line, _)| !is_command(line)).filter(|(line, _)| is_directive(line))
        {
            let mut apply = || {
                let given = syntax.parse_directive(
                    &words(&line[MARKER.len()..]).ok_or_else(|| syntax.misuse("a quote is not closed".into()))?,
                )?;
                if let Some(stray) = given.operands.first() {
                    return Err(syntax.misuse(format!("'{}' is not an option", excerpt(&stray.to_string_lossy()))));
                }
                if given.long_names().any(|name| name == "wrap") {
                    return Err(syntax.misuse("--wrap belongs on the command line".into()));
                }
                names.extend(given.long_names());
                given.apply_to(options)
            };
            apply().map_err(|failure| failure.within(format!("{origin}, line {number}")))?;
        }
        if let Some((_, number)) = lines.find(|(line, _)| is_directive(line)).filter(|_| !options.quiet) {
            complain(format_args!(
                "sbatch: warning: {origin}, line {number}: #SBATCH after the first command has no effect"
            ));
        }
        check_memory_options(names.into_iter())
    }
}

fn with_unix_line_breaks(text: &[u8]) -> Vec<u8> {
    let ends_line = |index: usize| text[index] == b'\r' && text.get(index + 1).is_none_or(|next| *next == b'\n');
    (0..text.len()).filter(|index| !ends_line(*index)).map(|index| text[index]).collect()
}

/// Splits as a shell does, with quotes and comments, but expands nothing.
fn words(line: &[u8]) -> Option<Vec<OsString>> {
    use std::os::unix::ffi::OsStringExt;
    Some(shlex::bytes::split(line)?.into_iter().map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::SYNTAX;
    use super::*;

    const CLEAN: &str = "#!/bin/sh\n#SBATCH -J 'two words' # why not\n\n#SBATCH\t--time=5 -N2\necho hi\n";

    fn read(text: impl AsRef<[u8]>) -> Result<(Vec<u8>, JobOptions), String> {
        let mut options = JobOptions::default();
        let script = Script::read(text.as_ref(), "job.sh").map_err(|failure| failure.message)?;
        script.apply_directives(&SYNTAX, &mut options).map_err(|failure| failure.message)?;
        Ok((script.text, options))
    }

    #[test]
    fn a_script_as_editors_save_it_is_the_clean_one() {
        assert_eq!(read(CLEAN).unwrap().1.name.as_deref(), Some("two words"));
        for saved in [CLEAN.replace('\n', "\r\n"), format!("\u{feff}{CLEAN}"), format!("\r\n \n{CLEAN}")] {
            assert_eq!(read(&saved), read(CLEAN), "{saved:?}");
        }
    }

    #[test]
    fn mistakes_name_their_line() {
        let cases = [
            ("\n#!/bin/sh\n#SBATCH --tme=5\n", "job.sh, line 3: unrecognized option '--tme'; the nearest is '--time'"),
            ("#!/bin/sh\n#SBATCH --help\n", "job.sh, line 2: --help and --version belong on the command line"),
            ("#!/bin/sh\n#SBATCH --wrap=true\n", "job.sh, line 2: --wrap belongs on the command line"),
            ("#!/bin/sh\n#SBATCH -J 'open\n", "job.sh, line 2: a quote is not closed"),
            ("#!/bin/sh\n#SBATCH \u{2013}N 2\n", "job.sh, line 2: '\u{2013}N' is not an option"),
            ("#!/bin/sh\n#SBATCH --mem=6 G\n", "job.sh, line 2: 'G' is not an option"),
            ("#!/bin/sh\n#SBATCH --mem=1\n#SBATCH --mem-per-cpu=1\n", "--mem and --mem-per-cpu are mutually exclusive"),
        ];
        for (text, message) in cases {
            assert_eq!(read(text).unwrap_err(), message);
        }
    }

    #[test]
    fn an_endless_script_is_refused() {
        assert!(Script::read(std::io::repeat(b'#'), "").err().unwrap().message.contains("longer than the limit"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_quoted_name_arrives_unchanged(name in "[^'\n\r\0]{1,20}") {
            prop_assert_eq!(read(format!("#!/bin/sh\n#SBATCH -J '{name}'\n")).unwrap().1.name, Some(name));
        }

        #[test]
        fn what_is_accepted_starts_with_its_interpreter(
            bytes in prop::collection::vec(prop::sample::select(&b"#!SBATCH \r\n\xff'-t"[..]), 0..40),
        ) {
            prop_assert!(read([b"\n#!", &bytes[..]].concat()).map_or(true, |(text, _)| text.starts_with(b"#!")));
        }
    }
}
