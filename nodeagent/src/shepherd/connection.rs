//! A connection from the agent that never blocks the shepherd.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use drover_model::tasks::WINDOW;
use drover_proto::{Message, frame};
use nix::sys::signalfd::SignalFd;

use super::watch::Watch;

pub struct Connection {
    stream: UnixStream,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    is_closed: bool,
}

impl Connection {
    pub fn new(stream: UnixStream) -> io::Result<Connection> {
        stream.set_nonblocking(true)?;
        Ok(Connection { stream, incoming: Vec::new(), outgoing: Vec::new(), is_closed: false })
    }

    /// Messages that came before the close can still be taken.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Bytes that the other end has yet to take.
    pub fn backlog(&self) -> usize {
        self.outgoing.len()
    }

    /// Whether it may be read on without its messages being taken.
    pub fn has_room(&self) -> bool {
        (self.incoming.len() as u64) < 2 * WINDOW
    }

    /// Looks at the messages that have come, and leaves them.
    pub fn has_sent<M: Message>(&self, is_wanted: impl Fn(M) -> bool) -> bool {
        let mut copy = self.incoming.clone();
        std::iter::from_fn(|| frame::take(&mut copy).ok().flatten()).any(is_wanted)
    }

    pub fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.read(&self.stream);
        if !self.outgoing.is_empty() {
            watch.write(&self.stream);
        }
    }

    /// Reads and writes what can be without waiting.
    pub fn transfer(&mut self) {
        const MOST_AT_ONCE: u64 = 1 << 20;
        match (&self.stream).take(MOST_AT_ONCE).read_to_end(&mut self.incoming) {
            Ok(count) => self.is_closed |= (count as u64) < MOST_AT_ONCE,
            Err(error) => self.is_closed |= error.kind() != ErrorKind::WouldBlock,
        }
        self.flush();
    }

    pub fn send(&mut self, message: impl Message) {
        self.outgoing.extend(frame::encode(message));
        self.flush();
    }

    fn flush(&mut self) {
        if !self.outgoing.is_empty() {
            match self.stream.write(&self.outgoing) {
                Ok(count) => drop(self.outgoing.drain(..count)),
                Err(error) => self.is_closed |= error.kind() != ErrorKind::WouldBlock,
            }
        }
    }

    /// A message that cannot be read ends the connection.
    pub fn next_message<M: Message>(&mut self) -> Option<M> {
        frame::take(&mut self.incoming).unwrap_or_else(|error| {
            tracing::error!("from the agent: {error}");
            (self.is_closed, self.incoming) = (true, Vec::new());
            None
        })
    }

    pub fn wait_for_message<M: Message>(&mut self) -> Option<M> {
        self.wait_unless(None)
    }

    /// Gives up when one of the `signals` comes.
    pub fn wait_unless<M: Message>(&mut self, signals: Option<&SignalFd>) -> Option<M> {
        while signals.is_none_or(|signals| matches!(signals.read_signal(), Ok(None))) {
            self.transfer();
            let message = self.next_message();
            if message.is_some() || self.is_closed {
                return message;
            }
            let mut watch = Watch::default();
            self.watch(&mut watch);
            signals.iter().for_each(|signals| watch.read(*signals));
            watch.wait();
        }
        None
    }
}
