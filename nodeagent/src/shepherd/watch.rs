//! One `poll` over everything that a shepherd waits for.

use std::collections::HashSet;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

#[derive(Default)]
pub struct Watch<'a> {
    descriptors: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

pub struct Ready(HashSet<RawFd>);

impl Ready {
    pub fn has(&self, source: &impl AsRawFd) -> bool {
        self.0.contains(&source.as_raw_fd())
    }
}

impl<'a> Watch<'a> {
    pub fn read(&mut self, source: &'a impl AsFd) {
        self.descriptors.push(PollFd::new(source.as_fd(), PollFlags::POLLIN));
    }

    pub fn write(&mut self, sink: &'a impl AsFd) {
        self.descriptors.push(PollFd::new(sink.as_fd(), PollFlags::POLLOUT));
    }

    pub fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    pub fn wait(mut self) -> Ready {
        // Rounding up avoids spinning through the last millisecond.
        let millis = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_millis() + 1);
        let timeout = millis.map_or(PollTimeout::NONE, |millis| millis.try_into().unwrap_or(PollTimeout::MAX));
        poll(&mut self.descriptors, timeout).ok();
        Ready(self.descriptors.iter().filter(|fd| fd.any() != Some(false)).map(|fd| fd.as_fd().as_raw_fd()).collect())
    }
}
