// What several pages show.

import { el } from "./dom.js";
import { duration, instant, number } from "./spelling.js";

const TONES = {
  busy: ["RUNNING", "CONFIGURING", "COMPLETING"],
  good: ["COMPLETED", "ACTIVE", "return", "recovery", "resume", "outbreak_over"],
  warning: ["SUSPENDED", "PREEMPTED", "REQUEUED", "INIT", "ARMED", "warning", "hold", "drain", "capped", "hung"],
  bad: ["FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "DEADLINE", "DOWN", "MISSING", "fault", "failure", "outbreak", "repair_failed"],
};

export function badge(word, tone = Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "plain") {
  return el("span", { class: `badge ${tone}` }, word.toLowerCase().replaceAll("_", " "));
}

/** A node's state, but for what `sinfo` shows only as a flag. */
export function standing({ state, trouble, silent }) {
  if (["down", "drained", "draining"].includes(state) || !trouble) return state;
  return silent ? "silent" : "limited";
}

export const card = (title, ...content) => el("section", null, title && el("h2", null, title), content);
export const faint = (...text) => el("p", { class: "faint" }, text);
export const time = (seconds) => seconds != null && el("time", null, instant(seconds));
export const nodeLink = (name) => el("a", { href: `#node/${encodeURIComponent(name)}` }, name);
export const jobLink = (id, label = id) => el("a", { href: `#job/${encodeURIComponent(id)}` }, label);

/** One of a row of buttons that set `settings[name]`. */
export function choice(settings, name, value, ...label) {
  return el("button", { name, value, "aria-pressed": String(settings[name] === value) }, label);
}

export function searchBox(settings, placeholder) {
  return el("input", { type: "search", name: "search", value: settings.search, placeholder, "aria-label": placeholder });
}

export function figure(title, value, remark, share) {
  const meter = share != null && el("div", { class: "meter" }, el("div", { style: `width: ${100 * share}%` }));
  return el("section", null, el("span", { class: "faint" }, title), el("strong", null, value, remark && el("small", null, ` ${remark}`)), meter);
}

export function share(title, used, all, spell = number) {
  return all > 0 && figure(title, spell(used), `of ${spell(all)}`, used / all);
}

/** `columns` maps each title to what it shows of a row. A column that is empty throughout is left out. */
export function table(rows, columns) {
  const isEmpty = (cell) => cell == null || cell === false || cell === "";
  const filled = Object.entries(columns).map(([title, show]) => [title, rows.map(show)]).filter(([, cells]) => !cells.every(isEmpty));
  const line = (_, index) => el("tr", null, filled.map(([title, cells]) => el("td", { class: title === "Name" && "name" }, cells[index])));
  return el("table", null, el("thead", null, el("tr", null, filled.map(([title]) => el("th", null, title)))), el("tbody", null, rows.map(line)));
}

export function jobTable(jobs) {
  return table(jobs, {
    Job: (job) => jobLink(job.id, job.label),
    Name: (job) => job.name,
    User: (job) => job.user,
    Partition: (job) => job.partition,
    State: (job) => badge(job.state),
    Submitted: (job) => time(job.submitted),
    Time: (job) => job.started != null && duration(job.elapsed) + (job.time_limit ? ` of ${duration(job.time_limit)}` : ""),
    CPUs: (job) => number(job.resources.cpus),
    GPUs: (job) => job.resources.gpus > 0 && number(job.resources.gpus),
    Nodes: (job) => job.nodes,
    "Waits for": (job) => job.state === "PENDING" && jobLink(job.id, job.reason ?? "its turn"),
  });
}

export function timeline(title, events, { withNodes = true } = {}) {
  return events.length > 0 && card(title, table([...events].reverse(), {
    When: (event) => time(event.at),
    Node: (event) => withNodes && event.node && nodeLink(event.node),
    Event: (event) => badge(event.kind),
    What: (event) => event.text,
  }));
}

/** What `drover why` says. */
export function explanation({ summary, causes, next }) {
  const cause = ({ text, evidence, advice }) =>
    el("div", { class: "cause" }, el("p", null, el("strong", null, text)), evidence.map((line) => faint(line)), advice.map((line) => el("p", null, line)));
  return card("Why", el("p", null, summary), causes.map(cause), next.map((line) => el("p", null, line)));
}
