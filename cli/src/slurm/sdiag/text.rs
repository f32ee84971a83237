//! The report as text, whose lines monitoring scripts match.

use drover_model::Timestamp;
use drover_model::text::printable;

use super::Report;
use super::calls::Tally;
use crate::output::long_date;

pub fn page(report: &Report) -> String {
    let [by_kind, by_user] = [tallies(&report.by_kind, 40, 5), tallies(&report.by_user, 16, 8)];
    let sections = [
        totals(report),
        section("Main schedule statistics (microseconds):", scheduling(report)),
        section("Backfilling stats", backfilling(report)),
        "Latency for 1000 calls to gettimeofday(): 0 microseconds\n".into(),
        section("Remote Procedure Call statistics by message type", by_kind),
        section("Remote Procedure Call statistics by user", by_user),
        section("Pending RPC statistics", vec!["No pending RPCs".into()]),
    ];
    sections.join("\n")
}

fn section(heading: &str, lines: Vec<String>) -> String {
    format!("{heading}\n{}", String::from_iter(lines.iter().map(|line| format!("\t{line}\n"))))
}

fn when(instant: Timestamp) -> String {
    format!("{} ({})", long_date(instant), instant.0 / 1000)
}

fn totals(Report { now, counts, .. }: &Report) -> String {
    let (rule, now, since) = ("*".repeat(55), when(*now), when(counts.since));
    format!(
        "{rule}\nsdiag output at {now}\nData since      {since}\n{rule}\n\
         Server thread count:  0\n\
         RPC queue enabled:    0\n\
         Agent queue size:     0\n\
         Agent count:          0\n\
         Agent thread count:   0\n\
         DBD Agent queue size: 0\n\n\
         Jobs submitted: {}\n\
         Jobs started:   {}\n\
         Jobs completed: {}\n\
         Jobs canceled:  {}\n\
         Jobs failed:    {}\n\n\
         Job states ts:  {now}\n\
         Jobs pending:   {}\n\
         Jobs running:   {}\n",
        counts.submitted,
        counts.started,
        counts.completed,
        counts.cancelled,
        counts.failed,
        counts.pending,
        counts.running,
    )
}

/// A line about the mean of all passes, if there were any.
fn mean(report: &Report, label: &str, total: u64) -> Option<String> {
    (report.counts.passes > 0).then(|| format!("{label}{}", report.per_pass(total)))
}

fn scheduling(report: &Report) -> Vec<String> {
    let counts = &report.counts;
    let lines = [
        Some(format!("Last cycle:   {}", counts.last_pass_micros)),
        Some(format!("Max cycle:    {}", counts.longest_pass_micros)),
        Some(format!("Total cycles: {}", counts.passes)),
        mean(report, "Mean cycle:   ", counts.total_pass_micros),
        mean(report, "Mean depth cycle:  ", counts.total_queue_length),
        report.passes_per_minute().map(|rate| format!("Cycles per minute: {rate}")),
        Some(format!("Last queue length: {}", counts.last_queue_length)),
    ];
    lines.into_iter().flatten().collect()
}

fn backfilling(report: &Report) -> Vec<String> {
    let counts = &report.counts;
    let lines = [
        Some(format!("Total backfilled jobs (since last slurm start): {}", counts.backfilled)),
        Some(format!("Total backfilled jobs (since last stats cycle start): {}", counts.backfilled)),
        Some("Total backfilled heterogeneous job components: 0".into()),
        Some(format!("Total cycles: {}", counts.passes)),
        Some(format!("Last cycle when: {}", if counts.passes > 0 { when(counts.last_pass) } else { "N/A".into() })),
        Some(format!("Last cycle: {}", counts.last_pass_micros)),
        Some(format!("Max cycle:  {}", counts.longest_pass_micros)),
        mean(report, "Mean cycle: ", counts.total_pass_micros),
        Some(format!("Last depth cycle: {}", counts.last_queue_length)),
        Some(format!("Last depth cycle (try sched): {}", counts.last_queue_length)),
        mean(report, "Depth Mean: ", counts.total_queue_length),
        mean(report, "Depth Mean (try depth): ", counts.total_queue_length),
        Some(format!("Last queue length: {}", counts.last_queue_length)),
        mean(report, "Queue length mean: ", counts.total_queue_length),
        Some("Last table size: 0".into()),
        mean(report, "Mean table size: ", 0),
    ];
    lines.into_iter().flatten().collect()
}

fn tallies(tallies: &[Tally], name_width: usize, id_width: usize) -> Vec<String> {
    let line = |tally: &Tally| {
        let Tally { id, count, total_micros, .. } = tally;
        let (name, mean) = (printable(&tally.name), tally.mean_micros());
        format!("{name:name_width$}({id:id_width$}) count:{count:<6} ave_time:{mean:<6} total_time:{total_micros}")
    };
    tallies.iter().map(line).collect()
}
