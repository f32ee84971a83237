//! The conversions for nodes, their hardware and their health.

use super::*;

// node.proto

structs! {
    Resources { cpus, memory, gpus }
    PortId { device, number }
    Port {
        id, state, physical_state, link_layer, megabits_per_second, width, interface, adapter, firmware, board, lid,
        sm_lid, mtu, driver, uverbs, pcie,
    }
    PcieLink { address, lanes, megatransfers, max_lanes, max_megatransfers }
    Survey { gpu_links, moved_counters }
    MovedCounter { port, name, rise, total, last_rise }
    Hold { owner, reason, evidence, since, down, quiet_period, lifts_at, is_of_outbreak, is_by_node }
    Reputation { on_trial_until, clean_since, probations }
    Presence { silent_since, strays, unrecorded, moved_counters, vitals, returned, is_shutting_down }
    Node {
        gpu_links, best_gpu_links, hardware, devices, gpus_renumbered,
        reputation, protocol,
        name, key, boot_id, address, resources, ports, best_ports, cut_off_since, holds, relapses, last_recovery,
        restarting, presence, settings, geometry, capped_holds, findings, accepted, booting_since,
        fabric, upkeep,
    }
    Upkeep { reboot, chore, repairs }
    Reboot { by, wish, stage, requested, issued }
    NodeSettings {
        features, rdma_ports, rdma_rate, weight, gpu_type, gpu_files, gres, comment, extra, expected, reserved_memory
    }
    Vitals {
        architecture, system, booted, agent_started, load, free_memory, interfaces, is_name_loopback, locked_memory,
        why_no_probe, means,
    }
    Interface { name, address, prefix, is_wired }
}

oneofs! {
    HoldOwner in hold_owner { Administrator, Check; }
}

enums! {
    PortState { Unknown, Down, Init, Armed, Active, ActiveDefer }
    LinkLayer { Unknown, InfiniBand, Ethernet }
}

// host.proto

structs! {
    Amounts { cpus, memory, gpus }
    Equipment { found, chosen, has_peer_memory }
    Hardware { now, best, had_peer_memory, accepted }
    HostChecks { gpus, own_directories, mounts, mount_interval, mount_timeout, scripts }
    GpuChecks { interval, timeout, fatal_xids, draining_xids, warning_xids }
    Headroom { space, inodes }
    MountCheck { path, nodes, is_mount_point, is_read_only, headroom }
    ScriptCheck { name, program, nodes, interval, timeout, states, drains_itself }
}

oneofs! {
    Floor in floor { Amount, Percent; }
}

enums! {
    ScriptState { Any, Idle, Mixed, Alloc, NondrainedIdle }
}

// health.proto

structs! {
    Finding { check, severity, reason, key, evidence, gpu, is_remembered }
    Verdict { check, findings }
}

enums! {
    Check {
        Ports, Silence, Launch, Hook, Link, Counters, Flapping, Pcie, Probe, Hardware, Gpu, GpuDirect, Unkillable,
        Mounts, Script, Lemon, Reboot, Boot, Repair
    }
    Severity { Warning, NotReady, Degraded, Fatal }
}

// ports.proto

structs! {
    PortWatch { limits, max_drops, counter_interval, linger, ignored }
    CounterLimit { counter, severity, most }
    Rate { count, per }
}

// probe.proto

structs! {
    ProbeStart { probe, port, leads, depth, deadline }
    Remark { probe, text }
    ProbeEnd { probe, outcome }
    Speeds { write_latency_nanos, read_latency_nanos, write_bytes_per_second, read_bytes_per_second }
    Pace { bytes_per_second, latency_nanos }
    PortRecord { port, group, baseline, speeds, probed, finding, is_accepted, slot }
    Endpoint { node, port }
    PairResult { leader, follower, depth, speeds, trouble, has_failed, is_slow }
    Conclusion { endpoint, group, fitness, evidence, speeds }
    FabricTest { nodes, depth, partners }
    Bulletin { done, planned, pairs, ports, absences }
}

oneofs! {
    ProbeOutcome in probe_outcome { Measured, Failed, Broken, Unable; Answered }
}

enums! {
    Depth { Light, Full }
    Fitness { Untested, Works, Sound, Alone, Undecided, Slow, Dead }
}

// devices.proto

structs! {
    DeviceTree { numa_nodes, gpus, adapters }
    NumaNode { id, socket, cpus }
    Gpu { vendor, kind, files, ordinal, seat, peers, switch_links }
    GpuPeer { gpu, links }
    Adapter { device, seat }
    Seat { socket, numa_node, bridge, switches, card }
    Hop { address, lanes, megatransfers }
    Gres { name, kind, count, files }
    Home { socket, numa_node }
    NumaCpus { numa_node, count }
    Allotment { vendor, gpus, gres, numa_cpus, withheld }
    GivenGpu { number, ordinal, filtered_ordinal, home, ports }
}

enums! {
    Vendor { Unknown, Nvidia, Amd }
    Nearness { Preferred, Enforced, Ignored }
}

// containment.proto

structs! {
    Containment { cpus, memory, swap_percent, devices, max_processes, private_tmp, private_tmp_dir }
    Bounds { rules, memory, work_dir }
    Means { cgroup, obstacle, remedy, lacks, processes_per_cpu }
    Login { uid, pid }
    Admission { is_entitled, failure }
}

enums! {
    Lack { Cpuset, Quota, ProcessLimit, SwapLimit, Peak, DeviceFilter, Mounting }
}

// upkeep.proto

structs! {
    RebootWish { asap, next_state, reason }
    Chore { node, ordered, boot_id, command, timeout, on_controller, check, reason, evidence }
    ChoreEnd { ordered, failure, was_killed }
    Repair { check, action, began, ended, failure, is_the_last }
}

enums! {
    NextState { Unchanged, Resume, Down }
    RebootStage { Requested, Issued, Booted, Failed }
}

// timeline.proto

structs! {
    Entry { at, kind, node, attempt, check, text, evidence, is_of_outbreak }
    TimelineQuery { nodes, jobs, checks, kinds, since, after, last, owner, only_jobs }
    TimelinePage { entries, end }
    AlertTrial { receiver, target, failure }
}
