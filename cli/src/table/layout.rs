//! The two ways of saying which columns to show: `-o` and `-O`.

use drover_model::SpellingError;
use drover_model::text::whole_number;

use super::{Field, find};

const MAX_WIDTH: usize = 10_000;
const NAMED_FIELD_WIDTH: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Natural,
    Exactly(usize),
    /// Wider if a cell needs it.
    AtLeast(usize),
}

pub struct Column<'a, R> {
    pub field: &'a Field<R>,
    pub width: Width,
    pub align: Align,
    pub suffix: String,
}

pub struct Layout<'a, R> {
    pub prefix: String,
    pub columns: Vec<Column<'a, R>>,
    /// The letters or names that were asked for and that no field has. Slurm reports them and shows the rest.
    pub unknown: Vec<String>,
}

/// Reads `[.][#][DIGITS]` from the start of `text`, and gives the rest.
fn size(text: &str) -> Result<(Align, Width, &str), SpellingError> {
    let (align, text) = text.strip_prefix('.').map_or((Align::Left, text), |rest| (Align::Right, rest));
    let (grows, text) = text.strip_prefix('#').map_or((false, text), |rest| (true, rest));
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let width = match if digits.is_empty() { 0 } else { width(digits)? } {
        width if grows => Width::AtLeast(width),
        0 => Width::Natural,
        width => Width::Exactly(width),
    };
    Ok((align, width, rest))
}

pub fn width(digits: &str) -> Result<usize, SpellingError> {
    let width = whole_number(digits).filter(|width| *width <= MAX_WIDTH);
    width.ok_or_else(|| SpellingError::new(digits, format!("a width of up to {MAX_WIDTH}")))
}

impl<'a, R> Layout<'a, R> {
    fn new() -> Self {
        Layout { prefix: String::new(), columns: Vec::new(), unknown: Vec::new() }
    }

    /// Adds text that is the same in every line.
    fn append(&mut self, text: &str) {
        self.columns.last_mut().map_or(&mut self.prefix, |column| &mut column.suffix).push_str(text);
    }

    /// `%.18i %9P`, as after `-o`. What is no field's letter is printed as it stands.
    pub fn from_letters(fields: &'a [Field<R>], format: &str) -> Result<Self, SpellingError> {
        let (mut layout, mut parts) = (Layout::new(), format.split('%'));
        layout.append(parts.next().unwrap_or_default());
        for part in parts.filter(|part| !part.is_empty()) {
            let (align, width, rest) = size(part)?;
            let (letter, suffix) = rest.split_at(rest.chars().next().map_or(0, char::len_utf8));
            if let Ok(field) = find(fields, letter) {
                layout.columns.push(Column { field, width, align, suffix: suffix.into() });
            } else {
                layout.unknown.push(letter.into());
                layout.append(&format!("%{part}"));
            }
        }
        Ok(layout)
    }

    /// `JobID,Name:.8|`, as after `-O`. An unknown name keeps its suffix, so that programs count the columns right.
    pub fn from_names(fields: &'a [Field<R>], format: &str) -> Result<Self, SpellingError> {
        let mut layout = Layout::new();
        for item in format.split(',').filter(|item| !item.trim().is_empty()) {
            let (name, (align, width, suffix)) = match item.split_once(':') {
                Some((name, rest)) => (name, size(rest)?),
                None => (item, (Align::Left, Width::Exactly(NAMED_FIELD_WIDTH), "")),
            };
            if let Ok(field) = find(fields, name.trim()) {
                layout.columns.push(Column { field, width, align, suffix: suffix.into() });
            } else {
                layout.unknown.push(name.into());
                layout.append(suffix);
            }
        }
        Ok(layout)
    }
}

/// The columns that a user chose with `-o` or `-O`.
#[derive(Clone, Debug)]
pub enum Format {
    Letters(String),
    Names(String),
}

impl Format {
    /// `all` is what `%all` stands for.
    pub fn layout<'a, R>(&self, fields: &'a [Field<R>], all: &str) -> Result<Layout<'a, R>, SpellingError> {
        match self {
            Format::Letters(format) if format.eq_ignore_ascii_case("%all") => Layout::from_letters(fields, all),
            Format::Names(format) if format.eq_ignore_ascii_case("all") => Layout::from_letters(fields, all),
            Format::Letters(format) => Layout::from_letters(fields, format),
            Format::Names(format) => Layout::from_names(fields, format),
        }
    }
}
