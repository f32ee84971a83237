//! Tables as Slurm prints them. A command lists its fields once, and every kind of format draws on them.

mod layout;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use drover_model::text::{excerpt, printable};
use drover_model::{SpellingError, Timestamp};
pub use layout::{Align, Format, Layout, Width};

/// A cell's text, and what it sorts by where that is not the text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    rank: i128,
    pub text: String,
}

pub fn text(text: impl ToString) -> Cell {
    ranked(0, text)
}

pub fn number(number: impl Into<i128>) -> Cell {
    let number = number.into();
    ranked(number, number)
}

pub fn ranked(rank: impl Into<i128>, text: impl ToString) -> Cell {
    Cell { rank: rank.into(), text: text.to_string() }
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
    /// For commands in which each field has a width of its own. Negative aligns left.
    pub width: i32,
    pub cell: fn(&R) -> Cell,
}

pub const fn field<R>(names: &'static str, title: &'static str, cell: fn(&R) -> Cell) -> Field<R> {
    Field { names, title, width: 0, cell }
}

/// Letters match exactly, and long names in any case.
pub fn find<'a, R>(fields: &'a [Field<R>], wanted: &str) -> Result<&'a Field<R>, SpellingError> {
    let matches = |name: &str| if name.len() == 1 { name == wanted } else { name.eq_ignore_ascii_case(wanted) };
    let found = fields.iter().find(|field| field.names.split(' ').any(matches));
    found.ok_or_else(|| SpellingError::new(&excerpt(wanted), "a field that Drover can show"))
}

/// Sorts by keys such as `P,-t` or `+i`. Rows that tie keep their order.
pub fn sort<R>(rows: &mut Vec<R>, fields: &[Field<R>], keys: &str) -> Result<(), SpellingError> {
    let keys = keys.split(',').filter(|key| !key.is_empty());
    let keys = keys.map(|key| Ok((find(fields, key.trim_start_matches(['+', '-']))?, key.starts_with('-'))));
    let keys = keys.collect::<Result<Vec<_>, SpellingError>>()?;
    let mut keyed: Vec<(Vec<Cell>, R)> =
        rows.drain(..).map(|row| (keys.iter().map(|key| (key.0.cell)(&row)).collect(), row)).collect();
    keyed.sort_by(|(a, _), (b, _)| {
        let mut orders = keys
            .iter()
            .zip(a.iter().zip(b))
            .map(|((_, descending), (a, b))| if *descending { b.cmp(a) } else { a.cmp(b) });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    rows.extend(keyed.into_iter().map(|(_, row)| row));
    Ok(())
}

impl<R> Layout<'_, R> {
    pub fn render(&self, rows: &[R], with_header: bool) -> String {
        let header = with_header.then(|| self.columns.iter().map(|column| column.field.title.to_owned()).collect());
        let cells =
            |row| self.columns.iter().map(|column| printable(&(column.field.cell)(row).text).into_owned()).collect();
        let mut lines: Vec<Vec<String>> = header.into_iter().chain(rows.iter().map(cells)).collect();
        let widest = |index: usize| lines.iter().map(|line| line[index].chars().count()).max().unwrap_or(0);
        let widths: Vec<Option<usize>> = (self.columns.iter().enumerate())
            .map(|(index, column)| match column.width {
                Width::Natural => None,
                Width::Exactly(width) => Some(width),
                Width::AtLeast(width) => Some(width.max(widest(index))),
            })
            .collect();
        if with_header && self.is_ruled {
            lines.insert(1, widths.iter().map(|width| "-".repeat(width.unwrap_or(0))).collect());
        }

        let mut table = String::new();
        for line in lines {
            table += &self.prefix;
            for ((text, column), width) in line.into_iter().zip(&self.columns).zip(&widths) {
                table += &match *width {
                    Some(width) => self.fit(text, width, column.align),
                    None => text,
                };
                table += &column.suffix;
            }
            table.push('\n');
        }
        table
    }

    fn fit(&self, text: String, width: usize, align: Align) -> String {
        match align {
            _ if self.is_ruled && text.chars().count() > width => format!("{text:.0$}+", width - 1),
            Align::Left => format!("{text:<width$.width$}"),
            Align::Right => format!("{text:>width$.width$}"),
        }
    }
}
