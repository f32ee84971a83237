//! What a job is told of its nodes' network, and what they say of its RDMA traffic.

use drover_model::variables::Variable;
use drover_model::{Job, Metered, NodeName, NodeTraffic, Share, Traffic, network};

use super::Core;

impl Core {
    /// It is worked out once and kept with the attempt, so that a node that starts late gets the same as the others.
    pub(super) fn library_variables(&self, shares: &[Share]) -> Vec<Variable> {
        let (state, config) = (&self.state, &self.state.config);
        let nodes = shares.iter().filter_map(|share| state.node(&share.node));
        let placed: Vec<_> = nodes.map(|node| (node, node.cluster_interface(config, state.nodes()))).collect();
        let near = |share: &Share| {
            let node = state.node(&share.node);
            Vec::from_iter(node.iter().flat_map(|node| share.gpus.iter().flat_map(|gpu| node.port_names_near(*gpu))))
        };
        network::for_libraries_near(config, &placed, &shares.iter().flat_map(near).collect())
    }

    pub(super) fn network_variables(&self, job: &Job, node: &NodeName) -> Vec<Variable> {
        let state = &self.state;
        let facts = |node| network::for_node(node, node.cluster_interface(&state.config, state.nodes()));
        let of_job = job.attempt.iter().flat_map(|attempt| attempt.network.clone());
        state.node(node).into_iter().flat_map(facts).chain(of_job).collect()
    }

    /// A node with RDMA that has given no figure leaves a gap in the job's.
    pub(super) fn close_traffic(&self, job: &mut Job, node: &NodeName) {
        if let Some(attempt) = &mut job.attempt
            && self.state.node(node).is_some_and(|node| !node.best_ports.is_empty())
        {
            NodeTraffic::record(&mut attempt.traffic, node, Traffic::unknown());
        }
    }
}

/// It comes before the steps' results, which store the steps.
pub(super) fn take_traffic(job: &mut Job, node: &NodeName, all: &[Metered]) {
    let Some(attempt) = &mut job.attempt else { return };
    for Metered { step, traffic } in all {
        let nodes = match step {
            None => Some(&mut attempt.traffic),
            Some(id) => {
                let step = attempt.steps.iter_mut().find(|step| step.id == *id && step.share_on(node).is_some());
                step.map(|step| &mut step.traffic)
            }
        };
        nodes.into_iter().for_each(|nodes| NodeTraffic::record(nodes, node, *traffic));
    }
}
