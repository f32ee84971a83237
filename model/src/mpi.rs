//! What makes a step's tasks the ranks of one MPI world.

use std::net::SocketAddr;
use std::ops::Range;
use std::str::FromStr;

use crate::tasks::SignedCredential;
use crate::{NodeName, SpellingError, Step, hostlist, limits};

/// The interfaces by which ranks may find each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mpi {
    /// All of them, so that each library takes the one that it knows.
    #[default]
    Auto,
    None,
    /// PMI-1 as well, which is what MPICH speaks by default.
    Pmi2,
    Pmix,
}

impl Mpi {
    pub const ALL: [Mpi; 4] = [Mpi::Auto, Mpi::None, Mpi::Pmi2, Mpi::Pmix];

    pub fn name(self) -> &'static str {
        match self {
            Mpi::Auto => "auto",
            Mpi::None => "none",
            Mpi::Pmi2 => "pmi2",
            Mpi::Pmix => "pmix",
        }
    }

    pub fn offers(self, interface: Mpi) -> bool {
        self == interface || self == Mpi::Auto
    }
}

impl FromStr for Mpi {
    type Err = SpellingError;

    /// Slurm has a plugin for each version of PMIx, and its configuration may name one as `mpi/pmix_v4`.
    fn from_str(text: &str) -> Result<Mpi, SpellingError> {
        let lower = text.to_lowercase();
        let name = lower.trim_start_matches("mpi/");
        let name = if ["pmix_v2", "pmix_v3", "pmix_v4", "pmix_v5", "pmix_v6"].contains(&name) { "pmix" } else { name };
        let known = Mpi::ALL.into_iter().find(|mpi| mpi.name() == name);
        known.ok_or_else(|| SpellingError::new(text, "auto, none, pmi2 or pmix"))
    }
}

/// What one node is told of the world.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct World {
    pub mpi: Mpi,
    pub placement: Placement,
    /// The first node has none.
    pub parent: Option<Parent>,
}

/// The next node towards the root of the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    pub node: NodeName,
    pub address: SocketAddr,
    pub credential: SignedCredential,
}

/// Where every rank runs. Each node gets a copy, so it is short however many there are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// A host list.
    pub nodes: String,
    /// They repeat until all tasks are placed.
    pub runs: Vec<Run>,
    pub tasks: u32,
}

/// From the node `first` on, so many `nodes` take the next `each` ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: u32,
    pub nodes: u32,
    pub each: u32,
}

impl Placement {
    pub fn of(step: &Step) -> Placement {
        let mut node_of_rank = vec![0; step.tasks() as usize];
        for (share, index) in step.shares.iter().zip(0..) {
            share
                .ranks
                .iter()
                .for_each(|rank| node_of_rank.get_mut(*rank as usize).into_iter().for_each(|at| *at = index));
        }
        Placement { nodes: step.node_list(), runs: runs(&node_of_rank), tasks: step.tasks() }
    }

    pub fn node_names(&self) -> Result<Vec<NodeName>, SpellingError> {
        hostlist::expand(&self.nodes)
    }

    /// For each rank, the index of its node.
    pub fn node_of_each_rank(&self) -> Vec<u32> {
        let runs = self.runs.iter().filter(|run| run.nodes > 0 && run.each > 0);
        let ranks = |run: &Run| {
            let (nodes, each) = (run.first..run.first.saturating_add(run.nodes), run.each as usize);
            nodes.flat_map(move |node| std::iter::repeat_n(node, each))
        };
        runs.cycle().flat_map(ranks).take(self.tasks.min(limits::COUNT) as usize).collect()
    }
}

fn runs(node_of_rank: &[u32]) -> Vec<Run> {
    // Cyclic and plane layouts go round the nodes, and one round describes them.
    let second_round = node_of_rank.windows(2).position(|pair| pair[1] < pair[0]).map(|index| index + 1);
    let period = second_round.filter(|period| node_of_rank.starts_with(&node_of_rank[*period..]));
    let mut runs: Vec<Run> = Vec::new();
    for neighbours in node_of_rank[..period.unwrap_or(node_of_rank.len())].chunk_by(PartialEq::eq) {
        let (first, each) = (neighbours[0], neighbours.len() as u32);
        match runs.last_mut() {
            Some(run) if run.each == each && run.first + run.nodes == first => run.nodes += 1,
            _ => runs.push(Run { first, nodes: 1, each }),
        }
    }
    runs
}

/// The tree along which a step's nodes exchange their ranks' data. Nodes go by their index in the step.
pub mod tree {
    use super::Range;

    const FAN_OUT: u32 = 8;

    pub fn parent(node: u32) -> Option<u32> {
        node.checked_sub(1).map(|before| before / FAN_OUT)
    }

    pub fn children(node: u32, node_count: u32) -> Range<u32> {
        let first = node.saturating_mul(FAN_OUT).saturating_add(1);
        first.min(node_count)..first.saturating_add(FAN_OUT).min(node_count)
    }

    /// The child of `node` below which `target` is, or which it is itself.
    pub fn branch(node: u32, target: u32) -> Option<u32> {
        std::iter::successors(Some(target), |below| parent(*below)).find(|below| parent(*below) == Some(node))
    }
}

/// Why a rank ends its step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Abort {
    pub rank: u32,
    pub status: u8,
    /// It follows the rank's name, as in `called MPI_Abort with 7`.
    pub reason: String,
}

/// What the nodes of a step send each other along the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Letter {
    /// Upwards: the data of all members in the sender's branch.
    Gather(Fence),
    /// Downwards: the data of all members.
    Release(Fence),
    Ask(Question),
    Answer(Answer),
}

/// A barrier that also joins the data of all who come to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fence {
    pub name: String,
    /// How many of this name came before.
    pub round: u64,
    /// The nodes that take part, or none for all.
    pub members: Vec<u32>,
    pub data: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub from: u32,
    pub to: u32,
    pub id: u64,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// What this rank has given to PMIx.
    DataOf(u32),
    Publish(Service),
    LookUp(String),
    Withdraw(String),
}

/// From `MPI_Publish_name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub name: String,
    pub port: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub to: u32,
    pub id: u64,
    /// `None` is a failure.
    pub data: Option<Vec<u8>>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn placement(node_of_rank: &[u32]) -> Placement {
        Placement { nodes: String::new(), runs: runs(node_of_rank), tasks: node_of_rank.len() as u32 }
    }

    #[test]
    fn the_usual_layouts_are_short_at_any_size() {
        let (block, cyclic): (Vec<u32>, Vec<u32>) = (0..79_999).map(|rank| (rank / 8, rank % 10_000)).unzip();
        let last = Run { first: 9_999, nodes: 1, each: 7 };
        assert_eq!(runs(&block), [Run { first: 0, nodes: 9_999, each: 8 }, last]);
        assert_eq!(runs(&cyclic), [Run { first: 0, nodes: 10_000, each: 1 }]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_layout_comes_back_as_it_was(round in prop::collection::vec(0..4u32, 1..8), tasks in 1..20usize) {
            let node_of_rank: Vec<u32> = round.into_iter().cycle().take(tasks).collect();
            prop_assert_eq!(placement(&node_of_rank).node_of_each_rank(), node_of_rank);
        }

        #[test]
        fn every_node_but_the_first_is_a_child_of_its_parent(node in 1..10_000u32) {
            let parent = tree::parent(node).unwrap();
            prop_assert!(tree::children(parent, 10_000).contains(&node));
            prop_assert_eq!((tree::branch(parent, node), tree::branch(node, parent)), (Some(node), None));
        }
    }
}
