//! The order of rows, as `--sort` gives it.

use std::cmp::Ordering;

use super::{Cell, Field, find};

/// The keys that are longer than a letter.
const WORDS: [&str; 2] = ["cluster", "#P"];

struct Key<'a, R> {
    field: &'a Field<R>,
    is_descending: bool,
}

pub struct Order<'a, R> {
    keys: Vec<Key<'a, R>>,
    /// The keys that no field has.
    pub unknown: Vec<String>,
}

impl<'a, R> Order<'a, R> {
    /// Reads keys such as `P,-t` or `+i`. The commas may be left out.
    pub fn read(fields: &'a [Field<R>], mut text: &str) -> Self {
        let mut order = Order { keys: Vec::new(), unknown: Vec::new() };
        let mut is_descending = false;
        while let Some(letter) = text.chars().next() {
            let begins = |word: &&str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
            let (key, rest) = text.split_at(WORDS.into_iter().find(begins).map_or(letter.len_utf8(), str::len));
            match find(fields, key) {
                Ok(field) => order.keys.push(Key { field, is_descending }),
                Err(_) if ",+-".contains(letter) => {}
                Err(_) => order.unknown.push(key.into()),
            }
            (is_descending, text) = (letter == '-', rest);
        }
        order
    }

    /// Rows that tie keep their order.
    pub fn sort(&self, rows: &mut Vec<R>) {
        // Each cell is made once, and the rows' numbers are sorted by them.
        let cells = Vec::from_iter(rows.iter().flat_map(|row| self.keys.iter().map(|key| (key.field.cell)(row))));
        let cells_of = |row: usize| &cells[row * self.keys.len()..][..self.keys.len()];
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by(|a, b| self.compare(cells_of(*a), cells_of(*b)));
        if !order.is_sorted() {
            let mut unsorted = Vec::from_iter(rows.drain(..).map(Some));
            rows.extend(order.into_iter().filter_map(|row| unsorted[row].take()));
        }
    }

    fn compare(&self, a: &[Cell], b: &[Cell]) -> Ordering {
        let by = |(key, (a, b)): (&Key<R>, (&Cell, &Cell))| if key.is_descending { b.cmp(a) } else { a.cmp(b) };
        self.keys.iter().zip(a.iter().zip(b)).map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
