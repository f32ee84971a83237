//! What the machine has.

use std::fs;

use anyhow::Context;
use drover_model::{Megabytes, Timestamp, Vitals};
use nix::sys::sysinfo::sysinfo;
use nix::sys::utsname::uname;

use crate::Events;
use crate::core::{Event, INVENTORY_INTERVAL};
use crate::processes::named_number;

/// The CPUs that the agent, and so its jobs, may use.
pub fn cpus() -> anyhow::Result<u32> {
    Ok(std::thread::available_parallelism().context("cannot count the CPUs; give --cpus")?.get().try_into()?)
}

pub fn memory() -> anyhow::Result<Megabytes> {
    meminfo("MemTotal:").context("cannot read MemTotal from /proc/meminfo; give --mem")
}

fn meminfo(name: &str) -> Option<Megabytes> {
    named_number(&fs::read_to_string("/proc/meminfo").ok()?, name).map(|kilobytes| Megabytes(kilobytes / 1024))
}

fn vitals(agent_started: Timestamp) -> Option<Vitals> {
    let (names, figures) = (uname().ok()?, sysinfo().ok()?);
    Some(Vitals {
        architecture: names.machine().to_string_lossy().into(),
        system: [names.sysname(), names.release(), names.version()].join(" ".as_ref()).to_string_lossy().into(),
        booted: Timestamp(named_number(&fs::read_to_string("/proc/stat").ok()?, "btime")? as i64 * 1000),
        agent_started,
        load: (figures.load_average().1 * 100.0).round() as u32,
        free_memory: meminfo("MemFree:")?,
    })
}

pub fn boot_id() -> anyhow::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the kernel's boot id")?.trim().into())
}

/// Reads the vitals now, and then as often as they are reported.
pub fn watch_vitals(events: Events) {
    let agent_started = drover_transport::now();
    let report = move || vitals(agent_started).into_iter().for_each(|vitals| events.send(Event::Vitals(vitals)));
    report();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(INVENTORY_INTERVAL / 2).await;
            report();
        }
    });
}
