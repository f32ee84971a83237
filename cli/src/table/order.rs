//! The order of rows, as `--sort` gives it.

use std::cmp::Ordering;

use super::{Cell, Field, find};

/// The keys that are longer than a letter.
const WORDS: [&str; 2] = ["cluster", "#P"];

struct Key<'a, R> {
    field: &'a Field<R>,
    is_descending: bool,
}

impl<R> Key<'_, R> {
    fn compare(&self, a: &Cell, b: &Cell) -> Ordering {
        if self.is_descending { b.cmp(a) } else { a.cmp(b) }
    }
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
        // Sorting by one key after another, the least first, needs only one key's cells at a time.
        let (mut order, mut cells) = (Vec::from_iter(0..rows.len()), Vec::new());
        for key in self.keys.iter().rev() {
            cells.clear();
            cells.extend(rows.iter().map(key.field.cell));
            order.sort_by(|a, b| key.compare(&cells[*a], &cells[*b]));
        }
        if !order.is_sorted() {
            let mut unsorted = Vec::from_iter(rows.drain(..).map(Some));
            rows.extend(order.into_iter().filter_map(|row| unsorted[row].take()));
        }
    }
}
