//! One direction of a link. It is worse than TCP: single messages vanish, come late, or come again after later ones.

use std::collections::VecDeque;
use std::time::Duration;

use drover_model::Timestamp;
use fastrand::Rng;

use crate::Summary;

/// Messages with the time from which each can arrive.
pub struct Wire<M>(VecDeque<(Timestamp, M)>);

impl<M: Clone> Wire<M> {
    pub fn new() -> Wire<M> {
        Wire(VecDeque::new())
    }

    pub fn send(&mut self, now: Timestamp, message: M) {
        self.0.push_back((now, message));
    }

    pub fn receive(&mut self, now: Timestamp, mut noise: Option<&mut Rng>, summary: &mut Summary) -> Option<M> {
        loop {
            let (_, message) = self.0.remove(self.0.iter().position(|(due, _)| *due <= now)?)?;
            let Some(rng) = &mut noise else { return Some(message) };
            let (fate, later) = (rng.u32(..24), now + Duration::from_secs(rng.u64(1..40)));
            match fate {
                0 => summary.count("lost messages", true),
                1 => {
                    summary.count("late messages", true);
                    self.0.push_back((later, message));
                }
                2 => {
                    summary.count("repeated messages", true);
                    self.0.push_back((later, message.clone()));
                    return Some(message);
                }
                _ => return Some(message),
            }
        }
    }
}
