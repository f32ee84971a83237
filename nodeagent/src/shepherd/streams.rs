//! The pipes of a step's tasks, and the connection that leads from them to `srun`.
//!
//! Events are kept until srun acknowledges them, and are sent again if it comes back on a new connection. While too
//! much is unacknowledged the pipes are not read, which slows the tasks down to srun's pace.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;

use drover_model::Cause;
use drover_model::tasks::{FromTasks, NumberedEvent, Output, TaskEvent, Terminal, ToTasks, WINDOW};

use super::child::set_nonblocking;
use super::connection::Connection;
use super::pmi::Pmi;
use super::sinks::Sinks;
use super::stdio::Stdio;
use super::terminal;
use super::watch::{Ready, Watch};
use super::watchers::Watchers;

const CHUNK: u64 = 64 << 10;
/// The most that a pipe can be made to hold without privileges.
const LARGEST_PIPE: u64 = 1 << 20;

/// What srun asks of the step itself.
pub enum Request {
    Signal(u8),
    Stop,
    Fail(drover_model::Exit),
}

struct Source {
    rank: u32,
    is_stderr: bool,
    pipe: File,
}

#[derive(Default)]
pub struct Streams {
    srun: Option<Connection>,
    sources: Vec<Source>,
    unacknowledged: VecDeque<NumberedEvent>,
    unacknowledged_bytes: u64,
    next_event: u64,
    sinks: Sinks,
    terminal: Option<File>,
    pub watchers: Watchers,
    pub pmi: Pmi,
}

/// Answers an srun whose step is over on this node.
pub fn turn_away(mut connection: Connection, cause: Option<&Cause>) {
    if let Some(Cause::PrologFailed(failure)) = cause {
        let event = TaskEvent::Notice(format!("slurmstepd: error: Job prolog failed: {failure}"));
        connection.send(FromTasks::Event(NumberedEvent { number: u64::MAX - 1, event }));
    }
    connection.send(FromTasks::Event(NumberedEvent { number: u64::MAX, event: TaskEvent::Done }));
}

/// Small events count for something too, or a task that writes byte by byte could queue a million of them.
pub fn weight(event: &TaskEvent) -> u64 {
    64 + match event {
        TaskEvent::Output(output) => output.data.len() as u64,
        TaskEvent::Notice(line) => line.len() as u64,
        TaskEvent::Aborted(abort) => abort.reason.len() as u64,
        _ => 0,
    }
}

impl Streams {
    pub fn open_stdin(&mut self, rank: u32) -> io::Result<Stdio> {
        let (of_task, pipe) = io::pipe()?;
        set_nonblocking(&pipe)?;
        self.sinks.add(rank, OwnedFd::from(pipe).into());
        Ok(Stdio::Pipe(of_task.into()))
    }

    pub fn open_stdout(&mut self, rank: u32) -> io::Result<Stdio> {
        self.open_source(rank, false)
    }

    /// A node has only so many terminals, and a pipe is the next best.
    pub fn open_unbuffered_stdout(&mut self, rank: u32) -> io::Result<Stdio> {
        let Ok((pipe, of_task)) = terminal::open_raw() else { return self.open_stdout(rank) };
        self.sources.push(Source { rank, is_stderr: false, pipe });
        Ok(Stdio::Pipe(of_task))
    }

    pub fn open_stderr(&mut self, rank: u32) -> io::Result<Stdio> {
        self.open_source(rank, true)
    }

    fn open_source(&mut self, rank: u32, is_stderr: bool) -> io::Result<Stdio> {
        let (pipe, of_task) = io::pipe()?;
        set_nonblocking(&pipe)?;
        self.sources.push(Source { rank, is_stderr, pipe: OwnedFd::from(pipe).into() });
        Ok(Stdio::Pipe(of_task.into()))
    }

    /// All three streams of one task.
    pub fn open_terminal(&mut self, wanted: Terminal) -> io::Result<[Stdio; 3]> {
        let (master, of_task) = terminal::open(wanted)?;
        self.sinks.add(wanted.rank, master.try_clone()?);
        self.sources.push(Source { rank: wanted.rank, is_stderr: false, pipe: master.try_clone()? });
        self.terminal = Some(master);
        Ok([Stdio::Terminal(of_task.try_clone()?), Stdio::Pipe(of_task.try_clone()?), Stdio::Pipe(of_task)])
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    pub fn attach(&mut self, mut connection: Connection) {
        connection.send(FromTasks::InputTaken(self.sinks.taken()));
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
        self.watchers.show(&event);
        self.unacknowledged.push_back(event);
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.srun.iter().for_each(|srun| srun.watch(watch));
        if self.unacknowledged_bytes < WINDOW {
            self.sources.iter().for_each(|source| watch.read(&source.pipe));
            self.pmi.watch(watch);
        }
        self.sinks.watch(watch);
        self.watchers.watch(watch);
    }

    pub fn transfer(&mut self, ready: &Ready) {
        self.srun.iter_mut().for_each(Connection::transfer);
        self.read_sources(|source| ready.has(&source.pipe), CHUNK);
        self.pmi.transfer(ready).into_iter().for_each(|event| self.push(event));
        self.watchers.transfer().into_iter().for_each(|interjection| self.sinks.interject(interjection));
        self.feed_sinks();
    }

    /// Reads what these ranks have written, window or not, so that it comes before the news of their exit.
    pub fn drain(&mut self, is_wanted: impl Fn(u32) -> bool) {
        self.read_sources(|source| is_wanted(source.rank), LARGEST_PIPE);
        self.pmi.drain().into_iter().for_each(|event| self.push(event));
    }

    /// Closes the pipes without waiting for their end, which a process that escaped the step could put off for ever.
    pub fn finish(&mut self) {
        self.drain(|_| true);
        self.sources.clear();
        self.sinks.close();
        (self.terminal, self.pmi) = (None, Pmi::default());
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
        // A terminal that the task has closed takes no more input, but always polls as ready.
        if self.terminal.is_some() && self.sources.is_empty() {
            self.sinks.close();
        }
        outputs.into_iter().for_each(|output| self.push(TaskEvent::Output(output)));
    }

    /// Deals with srun's messages up to the next that is for the step.
    pub fn next_request(&mut self) -> Option<Request> {
        while let Some(message) = self.srun.as_mut().and_then(Connection::next_message) {
            match message {
                ToTasks::Signal(number) => return Some(Request::Signal(number)),
                ToTasks::Stop => return Some(Request::Stop),
                ToTasks::Fail(exit) => return Some(Request::Fail(exit)),
                ToTasks::Input(input) => match self.sinks.take(input) {
                    true => self.feed_sinks(),
                    false => self.srun = None,
                },
                ToTasks::Resize(size) => self.terminal.iter().for_each(|master| drop(terminal::resize(master, size))),
                ToTasks::Received(count) => {
                    while let Some(event) = self.unacknowledged.pop_front_if(|event| event.number < count) {
                        self.unacknowledged_bytes -= weight(&event.event);
                    }
                }
                ToTasks::Attach(_) | ToTasks::Interject(_) | ToTasks::File(_) | ToTasks::Neighbour(_) => {
                    self.srun = None
                }
            }
        }
        self.srun.take_if(|srun| srun.is_closed());
        None
    }

    fn feed_sinks(&mut self) {
        if let Some(taken) = self.sinks.feed() {
            self.srun.iter_mut().for_each(|srun| srun.send(FromTasks::InputTaken(taken)));
        }
    }
}
