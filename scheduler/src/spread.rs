//! Ways to divide tasks or GPUs among nodes.

/// Gives each node one, and the rest to the first nodes that have room, as Slurm does.
pub fn fill_in_order(total: u32, capacities: impl ExactSizeIterator<Item = u32>) -> Vec<u32> {
    let mut spare = total.saturating_sub(capacities.len() as u32);
    let fill = |capacity: u32| {
        let extra = spare.min(capacity.saturating_sub(1));
        spare -= extra;
        1 + extra
    };
    capacities.map(fill).collect()
}

/// Spreads `total` as evenly as `capacities` allow.
pub fn deal(total: u32, capacities: &[u32]) -> Option<Vec<u32>> {
    if capacities.iter().map(|capacity| u64::from(*capacity)).sum::<u64>() < total.into() {
        return None;
    }
    let mut counts = vec![0; capacities.len()];
    turns(capacities).take(total as usize).for_each(|index| counts[index] += 1);
    Some(counts)
}

/// Goes round the nodes, passing over those that have had their count.
pub fn turns(counts: &[u32]) -> impl Iterator<Item = usize> {
    let rounds = counts.iter().copied().max().unwrap_or(0);
    (0..rounds).flat_map(move |round| (0..counts.len()).filter(move |index| round < counts[*index]))
}

/// The node of each task, when every node in turn takes `plane` of them while it has room. Each gets at least one.
pub fn planes(total: u32, capacities: &[u32], plane: u32) -> Option<Vec<usize>> {
    let (mut left, mut order) = (capacities.to_vec(), Vec::new());
    while order.len() < total as usize {
        let is_first_round = order.is_empty();
        let before = order.len();
        for (index, left) in left.iter_mut().enumerate() {
            let kept_for_others = if is_first_round { capacities.len() - index - 1 } else { 0 };
            let count = plane.min(*left).min((total as usize).saturating_sub(order.len() + kept_for_others) as u32);
            order.extend(std::iter::repeat_n(index, count as usize));
            *left -= count;
        }
        if order.len() == before {
            return None;
        }
    }
    Some(order)
}
