//! The fields about what a step's tasks have used.

use drover_model::time::long_clock;
use drover_model::{NodeTraffic, Spread, Step, StepId, Traffic, Usage};

use super::ruled::{BLANK, Field, Value, field, figure, optional, text};
use super::trackable::{self, CPU, DISK, ENERGY, MEMORY, PAGES, RDMA, Trackable, VIRTUAL_MEMORY};
use super::units::Units;

/// A row that may be about a step.
pub trait StepRow {
    /// The width of the two columns of mean disk traffic.
    const TRAFFIC_WIDTH: i32;

    fn step(&self) -> Option<&Step>;
    /// `None` if nothing was measured.
    fn usage(&self) -> Option<&Usage>;
    /// Empty if no node has RDMA.
    fn rdma(&self) -> &[NodeTraffic];
    fn units(&self) -> Units;
    fn traffic(&self, bytes: u64) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    Resident,
    Virtual,
    Faults,
    Read,
    Written,
}

/// How one figure is made from those of all tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Summary {
    Mean,
    Most,
    Least,
    Total,
}

use Measure::*;
use Summary::*;

/// Slurm files all use under "in", but for what was written.
pub const INWARD: &[Measure] = &[Cpu, Resident, Read, Virtual, Faults];
pub const OUTWARD: &[Measure] = &[Written];

impl Measure {
    pub fn trackable(self) -> Trackable {
        match self {
            Cpu => CPU,
            Resident => MEMORY,
            Virtual => VIRTUAL_MEMORY,
            Faults => PAGES,
            Read | Written => DISK,
        }
    }

    fn spread(self, usage: &Usage) -> Spread {
        match self {
            Cpu => usage.cpu_millis,
            Resident => usage.resident_bytes,
            Virtual => usage.virtual_bytes,
            Faults => usage.major_faults,
            Read => usage.read_bytes,
            Written => usage.written_bytes,
        }
    }

    fn text(self, amount: u64, units: Units) -> String {
        if self == Cpu { long_clock(amount / 1000) } else { units.count(amount) }
    }
}

impl Summary {
    pub fn amount(self, measure: Measure, usage: &Usage) -> u64 {
        let spread = measure.spread(usage);
        match self {
            Mean => spread.total / u64::from(usage.tasks.max(1)),
            Most => spread.max,
            Least => spread.min,
            Total => spread.total,
        }
    }

    /// The task whose figure it is, if it is one task's.
    pub fn rank(self, measure: Measure, usage: &Usage) -> Option<u32> {
        match self {
            Most => Some(measure.spread(usage).max_rank),
            Least => Some(measure.spread(usage).min_rank),
            Mean | Total => None,
        }
    }
}

fn amount(row: &impl StepRow, summary: Summary, measure: Measure) -> Value {
    optional(row.usage().map(|usage| match measure {
        Read | Written => row.traffic(summary.amount(measure, usage)),
        _ => measure.text(summary.amount(measure, usage), row.units()),
    }))
}

fn task(row: &impl StepRow, summary: Summary, measure: Measure) -> Value {
    row.usage().and_then(|usage| summary.rank(measure, usage)).map_or(BLANK, figure)
}

fn node(row: &impl StepRow, summary: Summary, measure: Measure) -> Value {
    optional(row.usage().and_then(|usage| row.step()?.node_of(summary.rank(measure, usage)?)))
}

/// Ports count for a node and not for a task, so RDMA has only a total. What was received is "in".
pub fn rdma_amount(row: &impl StepRow, summary: Summary, measures: &[Measure]) -> Option<u64> {
    let total = Traffic::total(row.rdma()).filter(|_| summary == Total)?;
    Some(if measures == OUTWARD { total.sent_bytes } else { total.received_bytes })
}

/// Energy is not measured, which Slurm shows as none used.
fn amounts(row: &impl StepRow, summary: Summary, measures: &[Measure]) -> Value {
    optional(row.usage().map(|usage| {
        let item =
            |measure: &Measure| (measure.trackable(), measure.text(summary.amount(*measure, usage), row.units()));
        let rdma = rdma_amount(row, summary, measures).map(|bytes| (RDMA, row.units().count(bytes)));
        trackable::list(measures.iter().map(item).chain([(ENERGY, "0".into())]).chain(rdma))
    }))
}

/// The task or the node of each measure.
fn places<R: StepRow>(row: &R, place: fn(&R, Summary, Measure) -> Value, summary: Summary, of: &[Measure]) -> Value {
    let item = |measure: &Measure| (measure.trackable(), place(row, summary, *measure).shown().into_owned());
    optional(row.usage().map(|_| trackable::list(of.iter().map(item))))
}

fn asked_frequency(row: &impl StepRow) -> Value {
    text(if row.step().is_some_and(|step| step.id == StepId::Batch) { "0" } else { "Unknown" })
}

pub fn fields<R: StepRow>() -> Vec<Field<R>> {
    vec![
        field("AveCPU", 10, |r| amount(r, Mean, Cpu)),
        field("AveCPUFreq", 10, |r| optional(r.usage().map(|_| 0))),
        field("AveDiskRead", R::TRAFFIC_WIDTH, |r| amount(r, Mean, Read)),
        field("AveDiskWrite", R::TRAFFIC_WIDTH, |r| amount(r, Mean, Written)),
        field("AvePages", 10, |r| amount(r, Mean, Faults)),
        field("AveRSS", 10, |r| amount(r, Mean, Resident)),
        field("AveVMSize", 10, |r| amount(r, Mean, Virtual)),
        field("ConsumedEnergy", 14, |_| text(0)),
        field("ConsumedEnergyRaw", 17, |_| figure(0)),
        field("MaxDiskRead", 12, |r| amount(r, Most, Read)),
        field("MaxDiskReadNode", 15, |r| node(r, Most, Read)),
        field("MaxDiskReadTask", 15, |r| task(r, Most, Read)),
        field("MaxDiskWrite", 12, |r| amount(r, Most, Written)),
        field("MaxDiskWriteNode", 16, |r| node(r, Most, Written)),
        field("MaxDiskWriteTask", 16, |r| task(r, Most, Written)),
        field("MaxPages", 8, |r| amount(r, Most, Faults)),
        field("MaxPagesNode", 12, |r| node(r, Most, Faults)),
        field("MaxPagesTask", 14, |r| task(r, Most, Faults)),
        field("MaxRSS", 10, |r| amount(r, Most, Resident)),
        field("MaxRSSNode", 10, |r| node(r, Most, Resident)),
        field("MaxRSSTask", 10, |r| task(r, Most, Resident)),
        field("MaxVMSize", 10, |r| amount(r, Most, Virtual)),
        field("MaxVMSizeNode", 14, |r| node(r, Most, Virtual)),
        field("MaxVMSizeTask", 14, |r| task(r, Most, Virtual)),
        field("MinCPU", 10, |r| amount(r, Least, Cpu)),
        field("MinCPUNode", 10, |r| node(r, Least, Cpu)),
        field("MinCPUTask", 10, |r| task(r, Least, Cpu)),
        field("NTasks", 8, |r| r.step().map_or(BLANK, |step| figure(step.tasks()))),
        field("ReqCPUFreq", 10, asked_frequency),
        field("ReqCPUFreqGov", 13, asked_frequency),
        field("ReqCPUFreqMax", 13, asked_frequency),
        field("ReqCPUFreqMin", 13, asked_frequency),
        field("TRESUsageInAve", 14, |r| amounts(r, Mean, INWARD)),
        field("TRESUsageInMax", 14, |r| amounts(r, Most, INWARD)),
        field("TRESUsageInMaxNode", 18, |r| places(r, node, Most, INWARD)),
        field("TRESUsageInMaxTask", 18, |r| places(r, task, Most, INWARD)),
        field("TRESUsageInMin", 14, |r| amounts(r, Least, INWARD)),
        field("TRESUsageInMinNode", 18, |r| places(r, node, Least, INWARD)),
        field("TRESUsageInMinTask", 18, |r| places(r, task, Least, INWARD)),
        field("TRESUsageInTot", 14, |r| amounts(r, Total, INWARD)),
        field("TRESUsageOutAve", 15, |r| amounts(r, Mean, OUTWARD)),
        field("TRESUsageOutMax", 15, |r| amounts(r, Most, OUTWARD)),
        field("TRESUsageOutMaxNode", 19, |r| places(r, node, Most, OUTWARD)),
        field("TRESUsageOutMaxTask", 19, |r| places(r, task, Most, OUTWARD)),
        field("TRESUsageOutMin", 15, |r| amounts(r, Least, OUTWARD)),
        field("TRESUsageOutMinNode", 19, |r| places(r, node, Least, OUTWARD)),
        field("TRESUsageOutMinTask", 19, |r| places(r, task, Least, OUTWARD)),
        field("TRESUsageOutTot", 15, |r| amounts(r, Total, OUTWARD)),
    ]
}
