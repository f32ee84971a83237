//! The letters to and from one neighbour in the tree. Each arrives once and in order, however often the connection
//! breaks: the last fence of a job may come days, and an agent's restart, after the first.

use drover_model::mpi::Letter;
use drover_model::tasks::{Input, WINDOW};
use drover_proto::{Malformed, Message};
use tokio::sync::mpsc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Data(Input),
    /// So many bytes have arrived.
    Receipt(u64),
}

pub type Wire = mpsc::UnboundedSender<Piece>;

#[derive(Default)]
pub struct Line {
    wire: Option<Wire>,
    /// What has no receipt yet, which begins at `delivered`.
    outbox: Vec<u8>,
    delivered: u64,
    /// The start of a letter, which ends at `received`.
    inbox: Vec<u8>,
    received: u64,
}

impl Line {
    pub fn connect(&mut self, wire: Wire) {
        self.wire = Some(wire);
        self.transmit(0);
    }

    pub fn send(&mut self, letter: Letter) {
        let (start, bytes) = (self.outbox.len(), letter.into_bytes());
        self.outbox.extend_from_slice(&(bytes.len() as u64).to_be_bytes());
        self.outbox.extend_from_slice(&bytes);
        self.transmit(start);
    }

    pub fn is_settled(&self) -> bool {
        self.outbox.is_empty()
    }

    fn transmit(&self, start: usize) {
        let offsets = (self.delivered + start as u64..).step_by(WINDOW as usize);
        for (data, offset) in self.outbox[start..].chunks(WINDOW as usize).zip(offsets) {
            self.put(Piece::Data(Input { offset, data: data.into() }));
        }
    }

    fn put(&self, piece: Piece) {
        self.wire.as_ref().map(|wire| wire.send(piece).ok());
    }

    /// Gives the letters that it makes whole.
    pub fn take(&mut self, piece: Piece) -> Result<Vec<Letter>, Malformed> {
        match piece {
            Piece::Receipt(count) => {
                let newly = count.saturating_sub(self.delivered).min(self.outbox.len() as u64);
                self.outbox.drain(..newly as usize);
                self.delivered += newly;
            }
            Piece::Data(Input { offset, data }) => {
                let new =
                    self.received.checked_sub(offset).and_then(|known| data.get(known as usize..)).unwrap_or_default();
                self.inbox.extend(new);
                self.received += new.len() as u64;
                self.put(Piece::Receipt(self.received));
            }
        }
        let mut letters = Vec::new();
        while let Some((length, rest)) = self.inbox.split_first_chunk()
            && let Some(bytes) = rest.get(..u64::from_be_bytes(*length) as usize)
        {
            letters.push(Letter::from_bytes(bytes)?);
            self.inbox.drain(..length.len() + bytes.len());
        }
        Ok(letters)
    }
}
