//! One direction of a link. It is worse than TCP: single messages vanish, or come again after later ones.

use std::time::Duration;

use drover_model::Timestamp;
use fastrand::Rng;

pub struct Noise {
    pub rng: Rng,
    pub is_on: bool,
    pub lost: u32,
    pub repeated: u32,
}

/// Messages with the time from which each can arrive.
pub struct Wire<M>(Vec<(Timestamp, M)>);

impl<M: Clone> Wire<M> {
    pub fn new() -> Wire<M> {
        Wire(Vec::new())
    }

    pub fn send(&mut self, now: Timestamp, message: M) {
        self.0.push((now, message));
    }

    pub fn receive(&mut self, now: Timestamp, noise: &mut Noise) -> Option<M> {
        loop {
            let (_, message) = self.0.remove(self.0.iter().position(|(due, _)| *due <= now)?);
            match if noise.is_on { noise.rng.u32(..12) } else { u32::MAX } {
                0 => noise.lost += 1,
                1 => {
                    noise.repeated += 1;
                    self.0.push((now + Duration::from_secs(noise.rng.u64(..60)), message.clone()));
                    return Some(message);
                }
                _ => return Some(message),
            }
        }
    }
}
