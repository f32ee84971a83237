//! What is free on a node.

use drover_model::{Megabytes, Node, Share};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    pub cpus: u32,
    pub memory: Megabytes,
    /// The numbers of the free GPUs.
    pub gpus: Vec<u32>,
}

impl Room {
    /// What is left of `node` beside `shares`. It is always derived, so it cannot drift.
    pub fn of<'a>(node: &Node, shares: impl IntoIterator<Item = &'a Share>) -> Room {
        let all = node.resources;
        let mut room = Room { cpus: all.cpus, memory: all.memory, gpus: (0..all.gpus).collect() };
        shares.into_iter().for_each(|share| room.take(share));
        room
    }

    pub fn holds(&self, share: &Share) -> bool {
        share.cpus <= self.cpus && share.memory <= self.memory && share.gpus.iter().all(|gpu| self.gpus.contains(gpu))
    }

    pub fn common(mut self, other: Room) -> Room {
        self.gpus.retain(|gpu| other.gpus.contains(gpu));
        Room { cpus: self.cpus.min(other.cpus), memory: self.memory.min(other.memory), gpus: self.gpus }
    }

    /// A node may have shrunk under its jobs, so this stops at nothing left.
    pub fn take(&mut self, share: &Share) {
        self.cpus = self.cpus.saturating_sub(share.cpus);
        self.memory.0 = self.memory.0.saturating_sub(share.memory.0);
        self.gpus.retain(|gpu| !share.gpus.contains(gpu));
    }
}
