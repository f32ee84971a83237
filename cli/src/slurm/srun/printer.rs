//! Writes the tasks' output, reports their exits, and works out srun's status. It may block, so it has a thread.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use drover_model::hostlist::ranges;
use drover_model::tasks::{Output, Program, TaskEvent, TaskExit, ToTasks};
use drover_model::text::printable;
use drover_model::{Exit, NodeName};
use nix::sys::signal::Signal;
use tokio::sync::mpsc;

use super::Ends;
use super::stream::{Broadcast, News};
use crate::failure::Failure;
use crate::output::complain;

/// A line longer than this is written in parts.
const LONGEST_LINE: usize = 1 << 20;

/// One rank's standard output or standard error.
struct Channel {
    /// Into `Printer::files`.
    file: usize,
    label: String,
    /// What has come of a line that is not yet whole.
    partial: Vec<u8>,
    is_mid_line: bool,
}

pub struct Printer {
    /// `None` once writing to it has failed.
    files: Vec<Option<File>>,
    channels: HashMap<(u32, bool), Channel>,
    /// Each node, with its ranks that have not exited.
    nodes: Vec<(NodeName, BTreeSet<u32>)>,
    /// Lines of several tasks must not mix. With one task, or if asked to, output passes as it comes.
    waits_for_lines: bool,
    kills_on_bad_exit: bool,
    tasks: Broadcast,
    status: u8,
}

impl Printer {
    pub fn open(ends: &Ends, program: &Program, tasks: Broadcast) -> Result<Printer, Failure> {
        let (options, step) = (ends.options, &ends.grant.step);
        let mut files =
            vec![io::stdout().as_fd().try_clone_to_owned()?.into(), io::stderr().as_fd().try_clone_to_owned()?.into()];
        let mut opened: HashMap<PathBuf, usize> = HashMap::new();
        let mut channels = HashMap::new();
        let width = step.tasks().saturating_sub(1).to_string().len();
        let streams = [
            (false, options.output.as_deref(), &program.stdout),
            (true, options.error.as_deref().or(options.output.as_deref()), &program.stderr),
        ];
        for (node_index, rank) in
            step.shares.iter().enumerate().flat_map(|(index, share)| share.ranks.iter().map(move |rank| (index, *rank)))
        {
            for (is_stderr, option, route) in streams {
                let file =
                    match ends.file(option, route, node_index, rank) {
                        None => usize::from(is_stderr),
                        Some(path) if opened.contains_key(&path) => opened[&path],
                        Some(path) => {
                            let created = drover_nodeagent::create_output_file(&path, ends.appends());
                            files.push(created.map_err(|error| {
                                Failure::new(error).within(format!("cannot open {}", path.display()))
                            })?);
                            *opened.entry(path).or_insert(files.len() - 1)
                        }
                    };
                let label = if options.step.label { format!("{rank:width$}: ") } else { String::new() };
                channels.insert((rank, is_stderr), Channel { file, label, partial: Vec::new(), is_mid_line: false });
            }
        }
        Ok(Printer {
            files: files.into_iter().map(Some).collect(),
            channels,
            nodes: step
                .shares
                .iter()
                .map(|share| (share.node.clone(), share.ranks.iter().copied().collect()))
                .collect(),
            waits_for_lines: step.tasks() > 1 && !options.step.unbuffered,
            kills_on_bad_exit: options.step.kill_on_bad_exit,
            tasks,
            status: 0,
        })
    }

    /// Returns srun's exit status once every node has finished or is lost.
    pub fn run(mut self, mut news: mpsc::Receiver<(usize, News)>) -> u8 {
        while let Some((node, news)) = news.blocking_recv() {
            match news {
                News::Event(TaskEvent::Output(Output { rank, is_stderr, data })) => {
                    self.write((rank, is_stderr), &data, false)
                }
                News::Event(TaskEvent::Exited(exit)) => self.note_exit(node, exit),
                News::Event(TaskEvent::Notice(line)) => complain(printable(&line)),
                News::Event(TaskEvent::Done) => self.note_end(node, "the step was stopped there"),
                News::Lost(reason) => self.note_end(node, &reason),
            }
        }
        for channel in self.channels.keys().copied().collect::<BTreeSet<_>>() {
            self.write(channel, &[], true);
        }
        self.status
    }

    fn write(&mut self, key: (u32, bool), data: &[u8], is_last: bool) {
        let Some(channel) = self.channels.get_mut(&key) else { return };
        channel.partial.extend(data);
        let whole = match self.waits_for_lines && !is_last && channel.partial.len() < LONGEST_LINE {
            true => channel.partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |index| index + 1),
            false => channel.partial.len(),
        };
        let mut text = Vec::new();
        for line in channel.partial[..whole].split_inclusive(|byte| *byte == b'\n') {
            text.extend(if channel.is_mid_line { &[] } else { channel.label.as_bytes() });
            text.extend(line);
            channel.is_mid_line = !line.ends_with(b"\n");
        }
        channel.partial.drain(..whole);
        if is_last && !channel.label.is_empty() && std::mem::take(&mut channel.is_mid_line) {
            text.push(b'\n');
        }

        let file = &mut self.files[channel.file];
        if let Some(Err(error)) = file.as_mut().map(|file| file.write_all(&text)) {
            *file = None;
            // Tasks whose reader has gone are told as they would be in a pipeline.
            if error.kind() == ErrorKind::BrokenPipe {
                return self.tasks.send(&ToTasks::Signal(Signal::SIGPIPE as u8));
            }
            complain(format_args!("srun: error: output is being lost: {error}"));
            self.status = self.status.max(1);
        }
    }

    fn note_exit(&mut self, node: usize, TaskExit { rank, exit }: TaskExit) {
        [false, true].into_iter().for_each(|is_stderr| self.write((rank, is_stderr), &[], true));
        let (name, running) = &mut self.nodes[node];
        running.remove(&rank);
        self.status = self.status.max(exit.shell_status());
        if exit != Exit::SUCCESS && exit != Exit::signal(Signal::SIGPIPE as u8) {
            complain(format_args!("srun: error: {name}: task {rank}: {}", describe(exit)));
        }
        if exit != Exit::SUCCESS && std::mem::take(&mut self.kills_on_bad_exit) {
            self.tasks.send(&ToTasks::Signal(Signal::SIGKILL as u8));
        }
    }

    /// A step that has lost some of its tasks cannot finish, so the rest are stopped.
    fn note_end(&mut self, node: usize, reason: &str) {
        let (name, unaccounted) = &self.nodes[node];
        if !unaccounted.is_empty() {
            let ranks = ranges(&unaccounted.iter().map(u32::to_string).collect::<Vec<_>>());
            complain(format_args!("srun: error: {name}: lost task {ranks}: {}", printable(reason)));
            self.status = self.status.max(1);
            self.tasks.send(&ToTasks::Stop);
        }
    }
}

fn describe(exit: Exit) -> String {
    let word = match Signal::try_from(i32::from(exit.signal)) {
        _ if exit.signal == 0 => return format!("Exited with exit code {}", exit.code),
        Ok(Signal::SIGABRT) => "Aborted",
        Ok(Signal::SIGBUS) => "Bus error",
        Ok(Signal::SIGFPE) => "Floating point exception",
        Ok(Signal::SIGHUP) => "Hangup",
        Ok(Signal::SIGILL) => "Illegal instruction",
        Ok(Signal::SIGINT) => "Interrupt",
        Ok(Signal::SIGKILL) => "Killed",
        Ok(Signal::SIGSEGV) => "Segmentation fault",
        Ok(Signal::SIGTERM) => "Terminated",
        Ok(Signal::SIGUSR1) => "User defined signal 1",
        Ok(Signal::SIGUSR2) => "User defined signal 2",
        _ => return format!("Signal {}", exit.signal),
    };
    word.into()
}
