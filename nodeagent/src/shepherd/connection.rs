//! A connection from the agent that never blocks the shepherd.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use drover_proto::{Message, frame};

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
        loop {
            self.transfer();
            let message = self.next_message();
            if message.is_some() || self.is_closed {
                return message;
            }
            let mut watch = Watch::default();
            self.watch(&mut watch);
            watch.wait();
        }
    }
}
