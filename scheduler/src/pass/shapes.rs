//! What a pass has found out about each request. Many jobs of many users ask for the same.

use std::cell::{RefCell, RefMut};

use drover_model::{Megabytes, Memory, Request};
use foldhash::HashMap;

use super::Pass;
use crate::place::Candidate;
use crate::slot::Slot;
use crate::wish::{Line, Wish};

/// Of requests that differ only in what the key leaves out, so many are remembered.
const ALIKE: usize = 8;

#[derive(Default)]
struct Known {
    fits_when_idle: Option<bool>,
    /// No slot before this has room for any part of it now. Room only shrinks in a pass.
    first_with_room: usize,
}

type Key<'a> = (Line<'a>, [bool; 2], [u32; 3], Option<u64>);

#[derive(Default)]
pub struct Shapes<'a>(RefCell<HashMap<Key<'a>, Vec<(Request, Known)>>>);

impl<'a> Shapes<'a> {
    fn of(&self, wish: &Wish<'a>) -> RefMut<'_, Known> {
        let request = &*wish.request;
        let counts = [request.min_nodes(), request.min_cpus(), request.min_gpus()];
        let memory = request.memory.map(Memory::amount).map(|Megabytes(amount)| amount);
        RefMut::map(self.0.borrow_mut(), |all| {
            let alike = all.entry((wish.line(), [wish.spares_gpus, wish.has_waited_long], counts, memory)).or_default();
            let index = alike.iter().position(|(other, _)| other == request).unwrap_or_else(|| {
                alike.truncate(ALIKE - 1);
                alike.push((request.clone(), Known::default()));
                alike.len() - 1
            });
            &mut alike[index].1
        })
    }
}

impl<'a> Pass<'_, 'a> {
    pub(super) fn fits_when_idle(&self, wish: &Wish<'a>) -> bool {
        *self.shapes.of(wish).fits_when_idle.get_or_insert_with(|| self.could_fit(wish, |_| true))
    }

    /// Those from the first on that has room for a part of the job now.
    pub(super) fn slots_worth_a_look(&self, wish: &Wish<'a>) -> &[Slot<'a>] {
        let (mut known, allowance, request) = (self.shapes.of(wish), self.choice_of(wish).allowance, &*wish.request);
        let has_room = |slot: &Slot<'a>| {
            slot.free.cpus >= request.task_cpus()
                && wish.suits(slot)
                && Candidate::new(slot.node, allowance.cut(slot, request, slot.free.clone()), request).is_some()
        };
        known.first_with_room += self.slots[known.first_with_room..].iter().take_while(|slot| !has_room(slot)).count();
        &self.slots[known.first_with_room..]
    }
}
