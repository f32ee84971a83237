//! One node's part in the tree: it gathers fences upwards, releases them downwards, and passes questions on.
//!
//! A node talks only to its parent and its children, however many nodes the step has. It does no I/O.

use std::collections::{BTreeSet, HashMap};

use drover_model::mpi::{Answer, Fence, Letter, Question, tree};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    /// To a neighbour.
    Send(u32, Letter),
    Released(Fence),
    Asked(Question),
    Answered(Answer),
}

pub struct Exchange {
    node: u32,
    node_count: u32,
    /// How many fences of each name this node has come to.
    rounds: HashMap<String, u64>,
    /// By name and round: the data so far, and how many have brought it.
    gatherings: HashMap<(String, u64), (Vec<u8>, usize)>,
}

impl Exchange {
    pub fn new(node: u32, node_count: u32) -> Exchange {
        Exchange { node, node_count, rounds: HashMap::new(), gatherings: HashMap::new() }
    }

    /// This node's own arrival at a fence. Also gives the fence's round.
    pub fn enter(&mut self, name: String, members: Vec<u32>, data: Vec<u8>) -> (u64, Vec<Move>) {
        let count = self.rounds.entry(name.clone()).or_default();
        let round = std::mem::replace(count, *count + 1);
        (round, self.take(Letter::Gather(Fence { name, round, members, data })))
    }

    /// From a neighbour, or from this node itself.
    pub fn take(&mut self, letter: Letter) -> Vec<Move> {
        match letter {
            Letter::Gather(fence) => self.gather(fence),
            Letter::Release(fence) => {
                let branches = self.branches(&fence).into_iter();
                let mut moves: Vec<Move> =
                    branches.map(|child| Move::Send(child, Letter::Release(fence.clone()))).collect();
                moves.extend(self.is_member(&fence).then_some(Move::Released(fence)));
                moves
            }
            Letter::Ask(question) if question.to == self.node => vec![Move::Asked(question)],
            Letter::Answer(answer) if answer.to == self.node => vec![Move::Answered(answer)],
            Letter::Ask(Question { to, .. }) | Letter::Answer(Answer { to, .. }) => {
                let next = tree::branch(self.node, to).or(tree::parent(self.node));
                next.map(|neighbour| Move::Send(neighbour, letter)).into_iter().collect()
            }
        }
    }

    fn gather(&mut self, mut fence: Fence) -> Vec<Move> {
        let expected = self.branches(&fence).len() + usize::from(self.is_member(&fence));
        let key = (fence.name.clone(), fence.round);
        let (mut data, arrived) = self.gatherings.remove(&key).unwrap_or_default();
        data.append(&mut fence.data);
        if arrived + 1 < expected {
            self.gatherings.insert(key, (data, arrived + 1));
            return Vec::new();
        }
        match tree::parent(self.node) {
            Some(parent) => vec![Move::Send(parent, Letter::Gather(Fence { data, ..fence }))],
            None => self.take(Letter::Release(Fence { data, ..fence })),
        }
    }

    fn is_member(&self, fence: &Fence) -> bool {
        fence.members.is_empty() || fence.members.contains(&self.node)
    }

    /// The children below which there are members.
    fn branches(&self, fence: &Fence) -> BTreeSet<u32> {
        match fence.members.as_slice() {
            [] => tree::children(self.node, self.node_count).collect(),
            members => members.iter().filter_map(|member| tree::branch(self.node, *member)).collect(),
        }
    }
}
