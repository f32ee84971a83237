//! Tables as squeue and sinfo print them. A command lists its fields once, and every kind of format draws on them.

mod layout;
mod order;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use compact_str::{CompactString, ToCompactString};
use drover_model::text::{excerpt, printable};
use drover_model::{NodeName, SpellingError, Timestamp, hostlist};
pub use layout::{Align, Format, Layout, Width, width};
pub use order::Order;

/// A cell's text, and what it sorts by where that is not the text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    rank: i128,
    first_node: Option<NodeName>,
    /// A long table has millions of cells, and most are too short to be worth an allocation.
    pub text: CompactString,
    /// Slurm lets some cells overflow their column, if that is aligned to the right.
    overflows: bool,
}

impl Cell {
    pub fn overflowing(self) -> Cell {
        Cell { overflows: true, ..self }
    }
}

pub fn text(text: impl Display) -> Cell {
    ranked(0, text)
}

pub fn number(number: impl Into<i128>) -> Cell {
    let number = number.into();
    ranked(number, number)
}

pub fn ranked(rank: impl Into<i128>, text: impl Display) -> Cell {
    Cell { rank: rank.into(), first_node: None, text: text.to_compact_string(), overflows: false }
}

/// A node list, which sorts by its first node: `node9` before `node[10-12]`, and an empty one last.
pub fn nodes<'a>(names: impl IntoIterator<Item = &'a NodeName>) -> Cell {
    let names: Vec<&NodeName> = names.into_iter().collect();
    Cell { first_node: names.iter().copied().min().cloned(), ..ranked(names.is_empty(), hostlist::compress(names)) }
}

/// An instant in local time, or `otherwise`.
pub fn instant(instant: Option<Timestamp>, otherwise: &str) -> Cell {
    instant
        .map_or_else(|| ranked(i128::MAX, otherwise), |instant| ranked(instant.0, crate::output::local_time(instant)))
}

/// Something that can be shown of a row of type `R`.
pub struct Field<R> {
    /// Its `%` letter and its long names, separated by spaces.
    pub names: &'static str,
    pub title: &'static str,
    pub cell: fn(&R) -> Cell,
}

pub const fn field<R>(names: &'static str, title: &'static str, cell: fn(&R) -> Cell) -> Field<R> {
    Field { names, title, cell }
}

/// Letters match exactly, and long names in any case.
pub fn find<'a, R>(fields: &'a [Field<R>], wanted: &str) -> Result<&'a Field<R>, SpellingError> {
    let matches = |name: &str| if name.len() == 1 { name == wanted } else { name.eq_ignore_ascii_case(wanted) };
    let found = fields.iter().find(|field| field.names.split(' ').any(matches));
    found.ok_or_else(|| SpellingError::new(&excerpt(wanted), "a field that Drover can show"))
}

impl<R> Field<R> {
    fn title_cell(&self) -> Cell {
        Cell { overflows: self.title.starts_with("NODELIST"), ..text(self.title) }
    }
}

/// At most so many characters of the text, and their number.
fn cut(text: &str, most: usize) -> (&str, usize) {
    if text.is_ascii() {
        let length = text.len().min(most);
        return (&text[..length], length);
    }
    let text = text.char_indices().nth(most).map_or(text, |(end, _)| &text[..end]);
    (text, text.chars().count())
}

/// What is the same for all lines of a table.
struct Ruling<'a> {
    widths: Vec<Option<usize>>,
    delimiter: &'a str,
    /// Enough for the widest column.
    blanks: String,
}

impl<R> Layout<'_, R> {
    pub fn render(&self, rows: &[R], with_header: bool) -> String {
        let title = |field: &Field<R>| with_header.then(|| field.title_cell());
        let widest = |field: &Field<R>| {
            let cells = title(field).into_iter().chain(rows.iter().map(field.cell));
            cells.map(|cell| printable(&cell.text).chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<Option<usize>> = (self.columns.iter())
            .map(|column| match column.width {
                Width::Natural => None,
                Width::Exactly(width) => Some(width),
                Width::AtLeast(width) => Some(width.max(widest(column.field))),
            })
            .collect();

        // A format whose columns are parted by one of these signs alone is meant for a program.
        let mut suffixes = self.columns.iter().map(|column| column.suffix.trim());
        let delimiter = suffixes.find(|suffix| ["|", ";", ","].contains(suffix)).unwrap_or_default();
        let blanks = " ".repeat(widths.iter().flatten().copied().max().unwrap_or(0));
        let (mut table, ruling) = (String::new(), Ruling { widths, delimiter, blanks });
        if with_header {
            self.write_line(&mut table, &ruling, Field::title_cell);
        }
        for row in rows {
            self.write_line(&mut table, &ruling, |field| (field.cell)(row));
        }
        table
    }

    fn write_line(&self, table: &mut String, ruling: &Ruling, cell: impl Fn(&Field<R>) -> Cell) {
        let Ruling { widths, delimiter, blanks } = ruling;
        *table += &self.prefix;
        for (column, width) in self.columns.iter().zip(widths) {
            let cell = cell(column.field);
            let text = crate::output::one_cell(column.field.title, printable(&cell.text), delimiter);
            let room = width.filter(|_| !(cell.overflows && column.align == Align::Right));
            let (text, length) = cut(&text, room.unwrap_or(usize::MAX));
            let padding = &blanks[..width.unwrap_or(0).saturating_sub(length)];
            table.extend(if column.align == Align::Right { [padding, text] } else { [text, padding] });
            *table += &column.suffix;
        }
        table.push('\n');
    }
}
