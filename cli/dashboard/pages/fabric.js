// The last fabric test as a heat map for each network. A bad port shows as a cross.

import { call, get } from "../api.js";
import { el } from "../dom.js";
import { badge, card, faint, nodeLink, table } from "../parts.js";
import { bandwidth, counted, instant, latency } from "../spelling.js";

const MOST_ROWS = 48;
const MOST_WITH_FIGURES = 12;
const VERDICTS = { dead: "bad", slow: "warning", undecided: "warning", alone: "plain", untested: "plain" };

const key = (end) => `${end.node} ${end.device} port ${end.number}`;

/** More is better, and a failure is worst. A light probe measures only latency. */
function grade({ has_failed, speeds }) {
  if (has_failed) return { merit: -1, text: "fails" };
  if (!speeds) return null;
  if (!speeds.write_bytes_per_second) return { merit: 1 / speeds.write_latency_nanos, text: latency(speeds.write_latency_nanos), isLight: true };
  const merit = Math.min(speeds.write_bytes_per_second, speeds.read_bytes_per_second ?? Infinity);
  return { merit, text: bandwidth(merit) };
}

/** In a large network a row stands for several ports, and a square for the worst of their pairs. */
function heatMap(ports, pairs) {
  const toARow = Math.ceil(ports.length / MOST_ROWS);
  const rowOf = new Map(ports.map((port, index) => [key(port), Math.floor(index / toARow)]));
  const firsts = ports.filter((_, index) => index % toARow === 0);
  let graded = pairs.filter((pair) => rowOf.has(key(pair.leader)) && rowOf.has(key(pair.follower)) && grade(pair)).map((pair) => ({ pair, ...grade(pair) }));
  if (graded.some((it) => it.merit > 0 && !it.isLight)) graded = graded.filter((it) => !it.isLight);
  const best = graded.reduce((most, it) => Math.max(most, it.merit), 0);
  const worst = new Map();
  for (const it of graded) {
    const [a, b] = [it.pair.leader, it.pair.follower].map((end) => rowOf.get(key(end)));
    for (const place of [`${a} ${b}`, `${b} ${a}`]) {
      if (!(worst.get(place)?.merit <= it.merit)) worst.set(place, it);
    }
  }
  const isRoomy = firsts.length <= MOST_WITH_FIGURES;
  const hasTwins = new Set(ports.map((port) => port.node)).size < ports.length;
  const label = (port) => (toARow > 1 ? `${port.node}…` : hasTwins ? `${port.node} ${port.device}` : port.node);
  const square = (it) => {
    if (!it) return el("td", { class: "plain" });
    const title = `${key(it.pair.leader)} and ${key(it.pair.follower)}: ${it.pair.trouble ?? it.text}`;
    const style = it.merit >= 0 && `background: hsl(${35 + 110 * (it.merit / best) ** 4} 62% 66%); color: #10200f`;
    return el("td", { class: it.merit < 0 && "bad", style, title }, isRoomy && it.text);
  };
  const row = (port, a) => el("tr", null, el("th", null, label(port)), firsts.map((_, b) => square(worst.get(`${a} ${b}`))));
  return card(`Network of ${counted(ports.length, "port")}`,
    el("table", { class: isRoomy ? "heat roomy" : "heat" },
      el("thead", null, el("tr", null, el("th"), firsts.map((port) => el("th", null, label(port))))),
      el("tbody", null, firsts.map(row))),
    faint("Green is the best pair, amber is slower, red fails, and grey was not tried.", toARow > 1 && ` Each row stands for ${toARow} ports.`));
}

function report({ ports, pairs, absences }) {
  const groups = [...new Set(ports.map((port) => port.group))].filter((group) => group != null);
  const doubtful = ports.filter((port) => port.fitness in VERDICTS);
  return [
    doubtful.length > 0 && card("Ports that did not pass", table(doubtful.slice(0, 200), {
      Node: (port) => nodeLink(port.node),
      Port: (port) => `${port.device} port ${port.number}`,
      Result: (port) => badge(port.fitness, VERDICTS[port.fitness]),
      Evidence: (port) => port.evidence.map((line) => el("div", null, line)),
    })),
    groups.map((group) => heatMap(ports.filter((port) => port.group === group), pairs)),
    absences.length > 0 && card("Left out", absences.map((line) => el("p", null, line))),
  ];
}

export default {
  tab: "fabric",
  settings: { isTesting: false },
  interval: 3000,

  load: () => get("fabric"),

  actions: {
    async test(_, settings, redraw) {
      settings.isTesting = true;
      redraw();
      await call("POST", "fabric").finally(() => (settings.isTesting = false));
    },
  },

  show: ({ ended, report: last }, { isTesting }) => [
    el("div", { class: "row" },
      el("h1", null, "Fabric test"),
      el("span", { class: "faint" }, last ? `${counted(last.pairs.length, "probe")}, at ${instant(ended)}` : "None has run since the controller started."),
      el("button", { class: "last", "data-action": "test", disabled: isTesting && "" }, isTesting ? "Testing…" : "Run a test")),
    last ? report(last) : card(null, "A test sends RDMA traffic between pairs of ports, and drains the nodes that are to blame. Busy nodes get only a light probe."),
  ],
};
