//! The input of a step's tasks: what srun sends to all of them, and what `sattach` slips in between.

use std::fs::File;
use std::io::{ErrorKind, Write};

use drover_model::tasks::{Input, Interjection, WINDOW};

use super::watch::Watch;

struct Sink {
    rank: u32,
    pipe: File,
    /// How much of srun's input this task has been given.
    position: u64,
    interjected: Vec<u8>,
}

#[derive(Default)]
pub struct Sinks {
    sinks: Vec<Sink>,
    /// The input that some task has yet to be given, which begins at `taken`.
    input: Vec<u8>,
    taken: u64,
    has_ended: bool,
}

impl Sinks {
    pub fn add(&mut self, rank: u32, pipe: File) {
        self.sinks.push(Sink { rank, pipe, position: 0, interjected: Vec::new() });
    }

    pub fn close(&mut self) {
        self.sinks.clear();
    }

    pub fn taken(&self) -> u64 {
        self.taken
    }

    fn received(&self) -> u64 {
        self.taken + self.input.len() as u64
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        let is_due = |sink: &&Sink| sink.position < self.received() || !sink.interjected.is_empty();
        self.sinks.iter().filter(is_due).for_each(|sink| watch.write(&sink.pipe));
    }

    /// Says whether srun kept to the protocol. The shepherd is no part of the job, so it holds no more than that allows.
    pub fn take(&mut self, Input { offset, data }: Input) -> bool {
        let known = self.received().checked_sub(offset).filter(|_| self.input.len() as u64 <= 2 * WINDOW);
        let Some(known) = known else { return false };
        self.has_ended |= data.is_empty();
        self.input.extend(data.get(known as usize..).unwrap_or_default());
        true
    }

    /// A task that has left a whole window unread gets no more.
    pub fn interject(&mut self, Interjection { rank, data }: Interjection) {
        let is_meant = |sink: &&mut Sink| rank.is_none_or(|rank| rank == sink.rank);
        for sink in self.sinks.iter_mut().filter(is_meant).filter(|sink| (sink.interjected.len() as u64) < WINDOW) {
            sink.interjected.extend(&data);
        }
    }

    /// Writes what the tasks have room for, and gives the new `taken` if that has moved.
    pub fn feed(&mut self) -> Option<u64> {
        let received = self.received();
        self.sinks.retain_mut(|sink| {
            let fed = write_some(&sink.pipe, &sink.interjected).and_then(|count| {
                sink.interjected.drain(..count);
                write_some(&sink.pipe, &self.input[(sink.position - self.taken) as usize..])
            });
            sink.position += fed.unwrap_or(0) as u64;
            fed.is_some() && (sink.position < received || !self.has_ended)
        });
        let taken = self.sinks.iter().map(|sink| sink.position).min().unwrap_or(received);
        self.input.drain(..(taken - self.taken) as usize);
        (std::mem::replace(&mut self.taken, taken) < taken).then_some(taken)
    }
}

/// `None` once the reader has gone.
fn write_some(mut pipe: &File, data: &[u8]) -> Option<usize> {
    if data.is_empty() {
        return Some(0);
    }
    pipe.write(data).map_or_else(|error| (error.kind() == ErrorKind::WouldBlock).then_some(0), Some)
}
