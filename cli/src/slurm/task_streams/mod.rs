//! This host's end of a step's streams, for `srun` and `sattach`.

mod printer;
mod terminal;
mod vigil;
mod writer;

use drover_model::tasks::{TaskEvent, ToTasks};
pub use printer::{Manner, Printer};
pub use terminal::{RawTerminal, follow_resizes, terminal_size};
use tokio::sync::mpsc;
pub use writer::Writer;

/// Reaches the streams to all of the step's nodes.
#[derive(Clone, Default)]
pub struct Broadcast(pub Vec<mpsc::UnboundedSender<ToTasks>>);

impl Broadcast {
    pub fn send(&self, message: &ToTasks) {
        self.0.iter().for_each(|node| drop(node.send(message.clone())));
    }
}

pub enum News {
    Event(TaskEvent),
    /// Nothing more will come from the node, for this reason.
    Lost(String),
}
