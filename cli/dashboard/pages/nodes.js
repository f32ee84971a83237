// The cluster at a glance: what is in use, a map of the nodes, and what is wrong with them.

import { get } from "../api.js";
import { el } from "../dom.js";
import { badge, card, choice, faint, figure, nodeLink, searchBox, share, standing, table, timeline } from "../parts.js";
import { counted, megabytes, number } from "../spelling.js";

const STANDINGS = ["idle", "mixed", "allocated", "completing", "limited", "draining", "drained", "silent", "down"];
const MOST_WITH_NAMES = 120;
const NAMED_IN_A_GROUP = 8;
const GROUPS_SHOWN = 12;

function map(nodes) {
  if (nodes.length === 0) return faint("No node matches.");
  const isDense = nodes.length > MOST_WITH_NAMES;
  const tile = (node) => {
    const use = `${node.allocated.cpus} of ${node.total.cpus} CPUs`;
    const title = [node.name, standing(node), node.trouble ?? use].join(" · ");
    const attributes = { href: `#node/${encodeURIComponent(node.name)}`, class: standing(node), title, tabindex: isDense && -1 };
    return el("a", attributes, !isDense && [node.name, el("small", null, node.trouble ? standing(node) : use)]);
  };
  // The squares shrink so that the whole cluster stays on one screen.
  const size = Math.max(5, Math.min(22, Math.floor(Math.sqrt(560_000 / nodes.length)) - 2));
  return el("div", { class: isDense ? "map dense" : "map", style: `--size: ${size}px` }, nodes.map(tile));
}

function troubles(nodes) {
  const groups = new Map();
  for (const node of nodes.filter((node) => node.trouble)) {
    const key = `${standing(node)} ${node.trouble}`;
    (groups.get(key) ?? groups.set(key, []).get(key)).push(node);
  }
  const names = (group) => [
    group.slice(0, NAMED_IN_A_GROUP).map((node) => [nodeLink(node.name), " "]),
    group.length > NAMED_IN_A_GROUP && `and ${number(group.length - NAMED_IN_A_GROUP)} more`,
  ];
  const largest = [...groups.values()].sort((a, b) => b.length - a.length).slice(0, GROUPS_SHOWN);
  const columns = { Nodes: names, State: ([node]) => badge(standing(node), standing(node)), Reason: ([node]) => node.trouble };
  const rest = groups.size > GROUPS_SHOWN && faint(`Pick a state or search to see ${counted(groups.size - GROUPS_SHOWN, "other reason")}.`);
  return groups.size > 0 && card("Needs attention", table(largest, columns), rest);
}

export default {
  tab: "nodes",
  settings: { search: "", standing: "" },

  load: () => Promise.all([get("cluster"), get("events", { limit: 8 })]),

  show([{ nodes, allocated, total, running, pending }, { events }], settings) {
    const search = settings.search.trim().toLowerCase();
    const matches = (node) => `${node.name} ${node.trouble ?? ""}`.toLowerCase().includes(search);
    const chosen = nodes.filter((node) => matches(node) && ["", standing(node)].includes(settings.standing));
    const key = (name) => {
      const count = nodes.filter((node) => standing(node) === name).length;
      const swatch = el("span", { class: `swatch ${name}` });
      return (count > 0 || settings.standing === name) && choice(settings, "standing", name, swatch, `${number(count)} ${name}`);
    };
    const keys = [choice(settings, "standing", "", `All ${number(nodes.length)}`), STANDINGS.map(key)];
    return [
      el("div", { class: "figures" },
        figure("Jobs running", number(running), `and ${number(pending)} waiting`),
        share("Nodes in service", nodes.filter((node) => !node.trouble).length, nodes.length),
        share("CPUs in use", allocated.cpus, total.cpus),
        share("GPUs in use", allocated.gpus, total.gpus),
        share("Memory in use", allocated.memory_mb, total.memory_mb, megabytes)),
      card(null,
        el("div", { class: "row" }, searchBox(settings, "Find a node or a reason"), keys),
        nodes.length > 0 ? map(chosen) : faint("No node has joined yet. ", el("code", null, "drover setup"), " prints the command.")),
      troubles(chosen),
      timeline("Latest events", events),
    ];
  },
};
