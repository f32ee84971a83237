//! The agent's end of a connection to a shepherd.

use std::io;
use std::os::fd::AsRawFd;

use drover_proto::{Message, frame};
use nix::sys::socket::{MsgFlags, recv};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

pub struct Reader {
    half: OwnedReadHalf,
    buffer: Vec<u8>,
}

pub struct Writer(OwnedWriteHalf);

pub fn split(stream: UnixStream) -> (Reader, Writer) {
    let (read, write) = stream.into_split();
    (Reader { half: read, buffer: Vec::new() }, Writer(write))
}

impl Reader {
    /// Whether the other end is there, and has sent nothing. It asks the kernel, which knows before the runtime does.
    pub fn is_quiet(&self) -> bool {
        recv(self.half.as_ref().as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK) == Err(nix::Error::EAGAIN)
    }

    /// `None` once the connection is over, for whatever reason. Cancelling it loses nothing.
    pub async fn next<M: Message>(&mut self) -> Option<M> {
        loop {
            match frame::take(&mut self.buffer) {
                Ok(Some(message)) => return Some(message),
                Ok(None) => self.buffer.reserve(4096),
                Err(error) => {
                    tracing::error!("from a shepherd: {error}");
                    return None;
                }
            }
            self.half.read_buf(&mut self.buffer).await.ok().filter(|count| *count > 0)?;
        }
    }
}

impl Writer {
    pub async fn send(&mut self, message: impl Message) -> io::Result<()> {
        self.0.write_all(&frame::encode(message)).await
    }
}
