//! Applies a script's directives, and says what is wrong or doubtful in them.
//!
//! What Slurm would run gets a warning, and means what it means there. What Slurm would refuse is an error.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;

use drover_model::config::mistakes::pasted_character;
use drover_model::text::excerpt;

use super::foreign::Dialect;
use super::markers::{Line, MARKER, classify};
use super::words::{self, Split};
use super::{Places, Script, lines, repairs};
use crate::failure::Failure;
use crate::options::{Given, Syntax};
use crate::slurm::job_options::{JobOptions, check_rivals};

#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    /// The options of each directive.
    pub given: Vec<Given<JobOptions>>,
    pub places: Places,
}

pub fn apply(script: &Script, syntax: &Syntax<JobOptions>, options: &mut JobOptions) -> Result<Remarks, Failure> {
    let Some(origin) = &script.origin else { return Ok(Remarks::default()) };
    let texts: Vec<Cow<str>> = lines(&script.text).map(String::from_utf8_lossy).collect();
    let lines: Vec<(usize, Line)> = (script.first_line..).zip(texts.iter().map(|text| classify(text))).collect();
    let first_command = lines.iter().position(|(_, line)| matches!(line, Line::Command | Line::Unmarked));
    let (header, body) = lines.split_at(first_command.unwrap_or(lines.len()));

    let mut reader = Reader { syntax, options, origin, number: 0, names: BTreeSet::new(), remarks: Remarks::default() };
    for (number, line) in header {
        reader.at(*number, |reader| reader.header_line(line))?;
    }
    reader.foreign_lines(header)?;
    // Directives in a here-document belong to the script that it writes.
    let own_lines = texts[header.len()..].iter().take_while(|text| !text.contains("<<")).count();
    reader.late_lines(&body[..own_lines]);
    Ok(reader.remarks)
}

struct Reader<'a> {
    syntax: &'a Syntax<JobOptions>,
    options: &'a mut JobOptions,
    origin: &'a str,
    /// The line being read.
    number: usize,
    /// The long names of the options so far.
    names: BTreeSet<&'static str>,
    remarks: Remarks,
}

impl Reader<'_> {
    fn at(&mut self, number: usize, read: impl FnOnce(&mut Self) -> Result<(), Failure>) -> Result<(), Failure> {
        self.number = number;
        read(self).map_err(|failure| failure.within(format!("{}, line {number}", self.origin)))
    }

    fn warn(&mut self, message: impl std::fmt::Display) {
        self.remarks.warnings.push(format!("{}, line {}: {message}", self.origin, self.number));
    }

    fn note_place(&mut self, given: &Given<JobOptions>) {
        self.remarks.places.note(given, &format!("{}, line {}", self.origin, self.number));
    }

    fn header_line(&mut self, line: &Line) -> Result<(), Failure> {
        match line {
            Line::Directive(text) => self.directive(text)?,
            Line::OldDirective(text) => {
                self.warn(format!("#SLURM is an old spelling of {MARKER}"));
                self.directive(text)?;
            }
            Line::NearMiss(message) => self.warn(message),
            _ => {}
        }
        Ok(())
    }

    fn directive(&mut self, text: &str) -> Result<(), Failure> {
        let unclosed = |quote| Failure::new(format!("Unmatched {quote}: close the quote, or write \\{quote}"));
        let split = words::split(text).map_err(unclosed)?;
        let words: Vec<String> = split.words.iter().map(|word| word.text.clone()).collect();
        let given = apply_words(self.syntax, &words, self.options).map_err(|failure| self.explained(failure, text))?;
        if let Some(advice) =
            given.values().filter(|(name, _)| *name != "comment").find_map(|(_, value)| unexpanded(value))
        {
            self.warn(advice);
        }
        self.names.extend(given.long_names());
        check_rivals(self.names.iter().copied())?;
        self.note_place(&given);
        self.remarks.given.push(given);
        if split.is_continued {
            self.warn(format!("a backslash does not continue a directive; start the next line with {MARKER}"));
        }
        if let Some(doubt) = self.doubt(&split) {
            self.warn(doubt);
        }
        Ok(())
    }

    fn try_out(&self, words: &[String]) -> Option<Given<JobOptions>> {
        apply_words(self.syntax, words, &mut JobOptions::default()).ok()
    }

    fn explained(&self, mut failure: Failure, text: &str) -> Failure {
        let before_comment = text.split('#').next().unwrap_or_default();
        let guess = repairs::guesses(text).into_iter().find(|guess| self.try_out(guess).is_some());
        let causes = pasted_character(before_comment).into_iter().chain(unexpanded(before_comment));
        for advice in causes.chain(guess.as_deref().map(suggestion)) {
            failure.message = format!("{}; {advice}", failure.message);
        }
        failure
    }

    fn doubt(&self, split: &Split) -> Option<String> {
        let mut unquoted = split.words.iter().filter(|word| !word.is_quoted);
        if let Some(pasted) = unquoted.find_map(|word| pasted_character(&word.text)) {
            return Some(format!("{pasted}, and is taken as part of the value"));
        }
        if let Some(cut_off) = split.cut_off {
            return Some(format!("'{}' is a comment; put the value in quotes if it is part of it", excerpt(cut_off)));
        }
        // An abbreviation would make `-pri`, for the partition `ri`, look like `--priority`.
        let is_spelt_out = |guess: &Vec<String>| {
            let mut longs = guess.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next());
            self.try_out(guess).is_some_and(|given| longs.all(|long| given.long_names().any(|name| name == long)))
        };
        let guess = repairs::doubts(&split.words).into_iter().find(is_spelt_out)?;
        Some(format!("all that follows an option's letter or name is taken as its value; {}", suggestion(&guess)))
    }

    /// As in Slurm, these overrule `#SBATCH`, and `#PBS` counts only where there is no `#BSUB`.
    fn foreign_lines(&mut self, header: &[(usize, Line)]) -> Result<(), Failure> {
        if self.options.batch.ignore_pbs {
            return Ok(());
        }
        let has_lsf = header.iter().any(|(_, line)| matches!(line, Line::Foreign(Dialect::Lsf, _)));
        header.iter().try_for_each(|(number, line)| match line {
            Line::Foreign(dialect, text) => self.at(*number, |reader| match dialect {
                Dialect::Pbs if has_lsf => {
                    reader.warn("#PBS has no effect beside #BSUB");
                    Ok(())
                }
                _ => reader.foreign_line(*dialect, text),
            }),
            _ => Ok(()),
        })
    }

    fn foreign_line(&mut self, dialect: Dialect, text: &str) -> Result<(), Failure> {
        let marker = dialect.marker();
        let advised = |mut failure: Failure| {
            failure.message += &format!("; write this {marker} line with {MARKER}, or give --ignore-pbs");
            failure
        };
        let translation = dialect.translate(text).map_err(|why| advised(Failure::new(why)))?;
        let given = apply_words(self.syntax, &translation.options, self.options).map_err(advised)?;
        self.note_place(&given);
        if !translation.options.is_empty() {
            self.warn(format!("{marker} is read as '{MARKER} {}'", excerpt(&words::join(&translation.options))));
        }
        if !translation.dropped.is_empty() {
            self.warn(format!("'{marker} {}' has no effect", excerpt(&translation.dropped.join(" "))));
        }
        Ok(())
    }

    /// `body` starts with the first command.
    fn late_lines(&mut self, body: &[(usize, Line)]) {
        let Some((command, first)) = body.first() else { return };
        if *first == Line::Unmarked {
            self.number = *command;
            self.warn(format!("SBATCH without its # is a command; did you mean '{MARKER}'?"));
        }
        let ignores_foreign = self.options.batch.ignore_pbs;
        let mut late = body.iter().filter_map(|(number, line)| match line {
            Line::Directive(_) => Some((*number, MARKER)),
            Line::Foreign(dialect, _) if !ignores_foreign => Some((*number, dialect.marker())),
            _ => None,
        });
        if let Some((number, marker)) = late.next() {
            let what = match late.count() {
                0 => "it".into(),
                more => format!("it and {more} more"),
            };
            self.number = number;
            self.warn(format!("{marker} after the first command has no effect; move {what} above line {command}"));
        }
    }
}

/// No shell reads a directive, so `-o ~/log` would make a directory named `~`.
fn unexpanded(text: &str) -> Option<String> {
    let is_variable =
        |(at, _): &(usize, &str)| text[at + 1..].starts_with(|c: char| c.is_alphabetic() || "{(_".contains(c));
    let what = match text.match_indices('$').find(is_variable) {
        Some((at, _)) => text[at..].split(|c: char| !c.is_alphanumeric() && !"${}_(".contains(c)).next()?,
        None if text == "~" || text.starts_with("~/") => "~",
        None => return None,
    };
    Some(format!(
        "'{}' is not expanded in a directive; write it out, or give the option on the command line",
        excerpt(what)
    ))
}

fn suggestion(words: &[String]) -> String {
    format!("did you mean '{MARKER} {}'?", excerpt(&words::join(words)))
}

fn apply_words(
    syntax: &Syntax<JobOptions>,
    words: &[String],
    options: &mut JobOptions,
) -> Result<Given<JobOptions>, Failure> {
    if words.iter().any(|word| word.contains(char::REPLACEMENT_CHARACTER)) {
        return Err(syntax.misuse("the directive is not valid UTF-8; save the script as that".into()));
    }
    let given = syntax.parse_directive(&words.iter().map(OsString::from).collect::<Vec<_>>())?;
    match given.operands.first().map(|stray| stray.to_string_lossy()) {
        Some(stray) if ["hetjob", "packjob"].contains(&stray.to_lowercase().as_str()) => {
            Err(Failure::new("heterogeneous jobs are not implemented in Drover; submit each part as a job of its own"))
        }
        Some(stray) => Err(syntax.misuse(format!("Invalid directive found in batch script: {}", excerpt(&stray)))),
        None if given.long_names().any(|name| name == "wrap") => {
            Err(syntax.misuse("--wrap belongs on the command line".into()))
        }
        None => given.apply_to(options).map(|()| given),
    }
}
