//! Slurm's trackable resources (TRES): what is counted, with the names and numbers that its database gives them.

use drover_model::text::joined;
use drover_model::{Megabytes, Resources};

use super::units::Units;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trackable {
    pub kind: &'static str,
    /// Empty where the kind has no variants.
    pub name: &'static str,
    pub id: u32,
}

pub const CPU: Trackable = Trackable { kind: "cpu", name: "", id: 1 };
pub const MEMORY: Trackable = Trackable { kind: "mem", name: "", id: 2 };
pub const ENERGY: Trackable = Trackable { kind: "energy", name: "", id: 3 };
pub const NODE: Trackable = Trackable { kind: "node", name: "", id: 4 };
pub const BILLING: Trackable = Trackable { kind: "billing", name: "", id: 5 };
pub const DISK: Trackable = Trackable { kind: "fs", name: "disk", id: 6 };
pub const VIRTUAL_MEMORY: Trackable = Trackable { kind: "vmem", name: "", id: 7 };
pub const PAGES: Trackable = Trackable { kind: "pages", name: "", id: 8 };
pub const GPU: Trackable = Trackable { kind: "gres", name: "gpu", id: 1001 };

pub const ALL: [Trackable; 9] = [CPU, MEMORY, ENERGY, NODE, BILLING, DISK, VIRTUAL_MEMORY, PAGES, GPU];

/// Amounts of trackable resources, without those that are zero.
pub struct Amounts(pub Vec<(Trackable, u64)>);

impl Amounts {
    pub fn of(resources: Resources, nodes: u64) -> Amounts {
        let Resources { cpus, memory, gpus } = resources;
        let all = [(CPU, cpus.into()), (MEMORY, memory.0), (NODE, nodes), (GPU, gpus.into())];
        Amounts(all.into_iter().filter(|(_, count)| *count > 0).collect())
    }

    /// A job is billed for its CPUs. A step is not billed.
    pub fn billed(mut self) -> Amounts {
        self.0.extend(self.0.iter().find(|(what, _)| *what == CPU).map(|(_, cpus)| (BILLING, *cpus)));
        self.0.sort_by_key(|(what, _)| what.id);
        self
    }

    pub fn text(&self, units: Units) -> String {
        let shown = |what, count: u64| if what == MEMORY { units.memory(Megabytes(count)) } else { count.to_string() };
        list(self.0.iter().map(|&(what, count)| (what, shown(what, count))))
    }
}

/// `cpu=4,gres/gpu=1,mem=2G`, in the order of the names.
pub fn list(values: impl IntoIterator<Item = (Trackable, String)>) -> String {
    let mut values = Vec::from_iter(values);
    values.sort_by_key(|(what, _)| what.kind);
    let item = |(Trackable { kind, name, .. }, value)| match name {
        "" => format!("{kind}={value}"),
        _ => format!("{kind}/{name}={value}"),
    };
    joined(values.into_iter().map(item), ",")
}
