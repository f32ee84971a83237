// One node: why it stands as it does, its ports and counters, its jobs and its timeline.

import { get } from "../api.js";
import { el } from "../dom.js";
import { badge, card, explanation, faint, jobTable, share, standing, table, time, timeline } from "../parts.js";
import { bandwidth, latency, megabytes, number } from "../spelling.js";

const portName = (port) => `${port.device} port ${port.number}`;

function ports({ ports, best_ports, probes }) {
  const among = (list, port) => list.find((other) => portName(other) === portName(port));
  const gone = best_ports.filter((port) => !among(ports, port)).map(({ device, number }) => ({ device, number, state: "MISSING" }));
  const rate = (port) => {
    const [now, best] = [port, among(best_ports, port)].map((it) => it?.megabits_per_second);
    return now && `${now / 1000} Gb/s${best > now ? `, down from ${best / 1000}` : ""}`;
  };
  const probed = (port) => {
    const speeds = among(probes, port)?.speeds;
    return speeds?.write_bytes_per_second && `${bandwidth(speeds.write_bytes_per_second)}, ${latency(speeds.write_latency_nanos)}`;
  };
  const columns = {
    Port: portName,
    State: (port) => badge(port.state),
    Link: (port) => port.physical_state,
    Rate: rate,
    Width: (port) => port.width,
    Kind: (port) => port.link_layer,
    Interface: (port) => port.interface,
    Firmware: (port) => port.firmware,
    "Last probe": probed,
  };
  return card("RDMA ports", ports.length + gone.length > 0 ? table([...ports, ...gone], columns) : faint("It has none."));
}

function counters({ ports, moved_counters }) {
  const columns = {
    Port: portName,
    Counter: (counter) => counter.name,
    "Risen by": (counter) => number(counter.rise),
    Total: (counter) => number(counter.total),
    "Last rise": (counter) => time(counter.last_rise),
  };
  return ports.length > 0 && card("Error counters", moved_counters.length > 0 ? table(moved_counters, columns) : faint("None has risen."));
}

export default {
  tab: "nodes",
  settings: {},

  load: (name) => get(`nodes/${name}`),

  show: ({ node, health, why, jobs }) => [
    el("div", { class: "row" }, el("h1", null, node.name), badge(standing(node), standing(node)), health.features.map((name) => badge(name, "plain"))),
    el("div", { class: "figures" },
      share("CPUs in use", node.allocated.cpus, node.total.cpus),
      share("GPUs in use", node.allocated.gpus, node.total.gpus),
      share("Memory in use", node.allocated.memory_mb, node.total.memory_mb, megabytes)),
    explanation(why),
    ports(health),
    counters(health),
    jobs.length > 0 && card("Jobs", jobTable(jobs)),
    timeline("Timeline", why.events, { withNodes: false }),
  ],
};
