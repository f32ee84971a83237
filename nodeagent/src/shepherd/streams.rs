//! The pipes of a step's tasks, and the connection that leads from them to `srun`.
//!
//! Events are kept until srun acknowledges them, and are sent again if it comes back on a new connection. While too
//! much is unacknowledged the pipes are not read, which slows the tasks down to srun's pace.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};

use drover_model::tasks::{FromTasks, Input, NumberedEvent, Output, TaskEvent, ToTasks, WINDOW};

use super::connection::Connection;
use super::launch::{Stdio, set_nonblocking};
use super::watch::{Ready, Watch};

const CHUNK: u64 = 64 << 10;
/// The most that a pipe can be made to hold without privileges.
const LARGEST_PIPE: u64 = 1 << 20;

/// What srun asks of the step itself.
pub enum Request {
    Signal(u8),
    Stop,
}

struct Source {
    rank: u32,
    is_stderr: bool,
    pipe: PipeReader,
}

struct Sink {
    pipe: PipeWriter,
    /// How much of the input this task has been given.
    position: u64,
}

#[derive(Default)]
pub struct Streams {
    srun: Option<Connection>,
    sources: Vec<Source>,
    unacknowledged: VecDeque<NumberedEvent>,
    unacknowledged_bytes: u64,
    next_event: u64,
    sinks: Vec<Sink>,
    /// The input that some task has yet to be given, which begins at `input_taken`.
    input: Vec<u8>,
    input_taken: u64,
    input_has_ended: bool,
}

/// Answers an srun whose step is over on this node.
pub fn turn_away(mut connection: Connection) {
    connection.send(FromTasks::Event(NumberedEvent { number: u64::MAX, event: TaskEvent::Done }));
}

/// Small events count for something too, or a task that writes byte by byte could queue a million of them.
fn weight(event: &TaskEvent) -> u64 {
    if let TaskEvent::Output(output) = event { output.data.len() as u64 + 64 } else { 0 }
}

impl Streams {
    pub fn open_stdin(&mut self, _rank: u32) -> io::Result<Stdio> {
        let (of_task, pipe) = io::pipe()?;
        set_nonblocking(&pipe)?;
        self.sinks.push(Sink { pipe, position: 0 });
        Ok(Stdio::Pipe(of_task.into()))
    }

    pub fn open_stdout(&mut self, rank: u32) -> io::Result<Stdio> {
        self.open_source(rank, false)
    }

    pub fn open_stderr(&mut self, rank: u32) -> io::Result<Stdio> {
        self.open_source(rank, true)
    }

    fn open_source(&mut self, rank: u32, is_stderr: bool) -> io::Result<Stdio> {
        let (pipe, of_task) = io::pipe()?;
        set_nonblocking(&pipe)?;
        self.sources.push(Source { rank, is_stderr, pipe });
        Ok(Stdio::Pipe(of_task.into()))
    }

    pub fn attach(&mut self, mut connection: Connection) {
        connection.send(FromTasks::InputTaken(self.input_taken));
        self.unacknowledged.iter().for_each(|event| connection.send(FromTasks::Event(event.clone())));
        self.srun = Some(connection);
    }

    pub fn is_attached(&self) -> bool {
        self.srun.is_some()
    }

    pub fn is_delivered(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    pub fn push(&mut self, event: TaskEvent) {
        self.unacknowledged_bytes += weight(&event);
        let event = NumberedEvent { number: self.next_event, event };
        self.next_event += 1;
        self.srun.iter_mut().for_each(|srun| srun.send(FromTasks::Event(event.clone())));
        self.unacknowledged.push_back(event);
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.srun.iter().for_each(|srun| srun.watch(watch));
        if self.unacknowledged_bytes < WINDOW {
            self.sources.iter().for_each(|source| watch.read(&source.pipe));
        }
        self.sinks.iter().filter(|sink| sink.position < self.input_received()).for_each(|sink| watch.write(&sink.pipe));
    }

    pub fn transfer(&mut self, ready: &Ready) {
        self.srun.iter_mut().for_each(Connection::transfer);
        self.read_sources(|source| ready.has(&source.pipe), CHUNK);
        self.feed_sinks();
    }

    /// Reads what these ranks have written, window or not, so that it comes before the news of their exit.
    pub fn drain(&mut self, is_wanted: impl Fn(u32) -> bool) {
        self.read_sources(|source| is_wanted(source.rank), LARGEST_PIPE);
    }

    /// Closes the pipes without waiting for their end, which a process that escaped the step could put off for ever.
    pub fn finish(&mut self) {
        self.drain(|_| true);
        self.sources.clear();
        self.sinks.clear();
        self.push(TaskEvent::Done);
    }

    fn read_sources(&mut self, is_wanted: impl Fn(&Source) -> bool, most: u64) {
        let mut outputs = Vec::new();
        self.sources.retain_mut(|source| {
            if !is_wanted(source) {
                return true;
            }
            let mut data = Vec::new();
            let read = (&source.pipe).take(most).read_to_end(&mut data);
            outputs.extend((!data.is_empty()).then_some(Output {
                rank: source.rank,
                is_stderr: source.is_stderr,
                data,
            }));
            read.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |count| count as u64 == most)
        });
        outputs.into_iter().for_each(|output| self.push(TaskEvent::Output(output)));
    }

    /// Deals with srun's messages up to the next that is for the step.
    pub fn next_request(&mut self) -> Option<Request> {
        while let Some(message) = self.srun.as_mut().and_then(Connection::next_message) {
            match message {
                ToTasks::Signal(number) => return Some(Request::Signal(number)),
                ToTasks::Stop => return Some(Request::Stop),
                ToTasks::Input(input) => self.take_input(input),
                ToTasks::Received(count) => {
                    while let Some(event) = self.unacknowledged.pop_front_if(|event| event.number < count) {
                        self.unacknowledged_bytes -= weight(&event.event);
                    }
                }
                _ => self.srun = None,
            }
        }
        self.srun.take_if(|srun| srun.is_closed());
        None
    }

    fn input_received(&self) -> u64 {
        self.input_taken + self.input.len() as u64
    }

    fn take_input(&mut self, Input { offset, data }: Input) {
        // The shepherd is no part of the job, so it does not hold more for an srun than the protocol allows.
        let Some(known) = self.input_received().checked_sub(offset).filter(|_| self.input.len() as u64 <= 2 * WINDOW)
        else {
            self.srun = None;
            return;
        };
        self.input_has_ended |= data.is_empty();
        self.input.extend(data.get(known as usize..).unwrap_or_default());
        self.feed_sinks();
    }

    fn feed_sinks(&mut self) {
        let received = self.input_received();
        self.sinks.retain_mut(|sink| {
            if sink.position < received {
                match sink.pipe.write(&self.input[(sink.position - self.input_taken) as usize..]) {
                    Ok(count) => sink.position += count as u64,
                    Err(error) => return error.kind() == ErrorKind::WouldBlock,
                }
            }
            sink.position < received || !self.input_has_ended
        });
        let taken = self.sinks.iter().map(|sink| sink.position).min().unwrap_or(received);
        if taken > self.input_taken {
            self.input.drain(..(taken - self.input_taken) as usize);
            self.input_taken = taken;
            self.srun.iter_mut().for_each(|srun| srun.send(FromTasks::InputTaken(taken)));
        }
    }
}
