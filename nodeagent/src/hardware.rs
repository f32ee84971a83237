//! What the machine has.

use std::fs;

use anyhow::Context;
use drover_model::Megabytes;

/// The CPUs that the agent, and so its jobs, may use.
pub fn cpus() -> anyhow::Result<u32> {
    Ok(std::thread::available_parallelism().context("cannot count the CPUs; give --cpus")?.get().try_into()?)
}

pub fn memory() -> anyhow::Result<Megabytes> {
    let read = || {
        let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
        let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        total.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    Ok(Megabytes(read().context("cannot read MemTotal from /proc/meminfo; give --mem")? / 1024))
}

pub fn boot_id() -> anyhow::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the kernel's boot id")?.trim().into())
}
