//! sinfo's command line.

use std::ffi::OsString;

use drover_model::{NodeName, hostlist};

use super::state::StateFilter;
use crate::failure::Failure;
use crate::options::values::words;
use crate::options::{Bad, Syntax, opt, set};
use crate::slurm::listing::Listing;

pub type Options = Listing<Own>;

#[derive(Default)]
pub struct Own {
    pub partitions: Option<Vec<String>>,
    /// Sorted.
    pub nodes: Option<Vec<NodeName>>,
    pub states: Option<StateFilter>,
    pub only_silent: bool,
    pub only_responding: bool,
    pub exact: bool,
    pub by_node: bool,
    pub reasons: bool,
    pub reservations: bool,
    pub summary: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sinfo [OPTION...]",
    options: &[
        Options::OPTIONS,
        &[
            opt("-a, --all", "all partitions, hidden ones too", |o, _| {
                o.own.partitions = None;
                set(&mut o.shows_hidden, Some(true))
            }),
            opt("-d, --dead", "only nodes that do not respond", |o, _| set(&mut o.own.only_silent, true)),
            opt("-e, --exact", "split rows in which sizes differ", |o, _| set(&mut o.own.exact, true)),
            opt("-F, --future", "also nodes in the state FUTURE, which none ever is", |_, _| Ok(())),
            opt("-R, --list-reasons", "why nodes are out of service", |o, _| set(&mut o.own.reasons, true)),
            opt("--noconvert", "memory in megabytes, as always", |_, _| Ok(())),
            opt("-N, --Node", "a row for each node", |o, _| set(&mut o.own.by_node, true)),
            opt("-n, --nodes=NODES", "only these nodes", |o, v| set(&mut o.own.nodes, Some(hostlist::expand_set(v)?))),
            opt("-p, --partitions=LIST", "only these partitions", |o, v| set(&mut o.own.partitions, Some(words(v)))),
            opt("-T, --reservation", "list reservations", |o, _| set(&mut o.own.reservations, true)),
            opt("-r, --responding", "only nodes that respond", |o, _| set(&mut o.own.only_responding, true)),
            opt("-t, --states=LIST", "only nodes in these states, as mix,idle+~drain", |o, v| {
                set(&mut o.own.states, Some(StateFilter::read(v).map_err(Bad::Other)?))
            }),
            opt("-s, --summarize", "a row for each partition", |o, _| set(&mut o.own.summary, true)),
        ],
    ],
    unimplemented: &[],
    variables: "SINFO_ALL=all SINFO_FORMAT=format SINFO_PARTITION=partitions SINFO_SORT=sort SLURM_CLUSTERS=clusters",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

pub fn read(arguments: &[OsString]) -> Result<Options, Failure> {
    let (options, rest) = Options::read(&SYNTAX, arguments)?;
    if rest.has("all") && rest.has("partitions") {
        return Err(Failure::new("Conflicting options, -a and -p, specified: choose one"));
    }
    SYNTAX.refuse_operands(&rest.operands).map(|()| options)
}
