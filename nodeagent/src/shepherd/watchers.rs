//! The `sattach` commands that share a step's streams. Unlike srun, they never slow the tasks down.

use std::collections::VecDeque;

use drover_model::tasks::{FromTasks, Interjection, NumberedEvent, TaskEvent, ToTasks, WINDOW};

use super::connection::Connection;
use super::streams::weight;
use super::watch::Watch;

/// How much of the latest output a newcomer is shown.
const REPLAYED: u64 = 64 << 10;
const LONGEST_BACKLOG: usize = 8 * WINDOW as usize;
const MOST_WATCHERS: usize = 16;

#[derive(Default)]
pub struct Watchers {
    connections: Vec<Connection>,
    latest: VecDeque<NumberedEvent>,
    latest_bytes: u64,
    /// Exits are replayed however old, as a watcher's status is that of all tasks.
    older_exits: Vec<NumberedEvent>,
}

impl Watchers {
    pub fn admit(&mut self, mut connection: Connection) {
        if self.connections.len() < MOST_WATCHERS {
            let replayed = self.older_exits.iter().chain(&self.latest);
            replayed.for_each(|event| connection.send(FromTasks::Event(event.clone())));
            self.connections.push(connection);
        }
    }

    pub fn show(&mut self, event: &NumberedEvent) {
        self.connections.iter_mut().for_each(|watcher| watcher.send(FromTasks::Event(event.clone())));
        self.connections.retain(|watcher| watcher.backlog() <= LONGEST_BACKLOG);
        while let Some(old) = self.latest.pop_front_if(|_| self.latest_bytes > REPLAYED) {
            self.latest_bytes -= weight(&old.event);
            self.older_exits.extend(matches!(old.event, TaskEvent::Exited(_)).then_some(old));
        }
        self.latest_bytes += weight(&event.event);
        self.latest.push_back(event.clone());
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.connections.iter().for_each(|watcher| watcher.watch(watch));
    }

    /// Gives the input that has come from them.
    pub fn transfer(&mut self) -> Vec<Interjection> {
        let mut interjections = Vec::new();
        self.connections.retain_mut(|watcher| {
            watcher.transfer();
            while let Some(message) = watcher.next_message() {
                if let ToTasks::Interject(interjection) = message {
                    interjections.push(interjection);
                }
            }
            !watcher.is_closed()
        });
        interjections
    }

    pub fn have_everything(&self) -> bool {
        self.connections.iter().all(|watcher| watcher.backlog() == 0)
    }
}
