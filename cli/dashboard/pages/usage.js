// What each account has had, over time.

import { get } from "../api.js";
import { el } from "../dom.js";
import { card, choice, faint, table } from "../parts.js";
import { instant, number } from "../spelling.js";

const SPANS = { Hour: [1, 30], Day: [24, 24], Week: [168, 28], Month: [720, 30] };
const COLOURS = ["#2f6fd0", "#e8912d", "#2e9e6b", "#c94f7c", "#7d5fc4", "#27a8b8", "#a89a2c"];
const OTHERS = "#9aa3b0";

const nameOf = (account) => account || "no account";

/** The next of 1, 2, 4, 6 and 8 times a power of ten. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

function chart(periods, resource, colourOf) {
  const mean = (period, entry) => entry[resource] / Math.max(1, Math.min(period.end, Date.now() / 1000) - period.start);
  const height = (period) => period.accounts.reduce((sum, entry) => sum + mean(period, entry), 0);
  const top = roundUp(Math.max(...periods.map(height)));
  const bar = (period) => el("div", null, period.accounts.map((entry) => el("div", {
    style: `height: ${(100 * mean(period, entry)) / top}%; background: ${colourOf(entry.account)}`,
    title: `${nameOf(entry.account)}: ${number(mean(period, entry), 2)}, from ${instant(period.start)}`,
  })));
  const dates = [periods[0].start, periods[periods.length / 2].start].map(instant);
  return el("div", { class: "chart" },
    el("div", { class: "scale" }, [top, top / 2, 0].map((value) => el("span", null, number(value, 4)))),
    el("div", { class: "bars" }, periods.map(bar)),
    el("div", { class: "dates" }, [...dates, "now"].map((text) => el("span", null, text))));
}

export default {
  tab: "usage",
  settings: { span: "Day", unit: "CPU" },
  reloads: ["span"],
  interval: 30_000,

  load: (_, { span }) => get("usage", { hours: SPANS[span][0], parts: SPANS[span][1] }),

  show({ periods }, settings) {
    const [resource, totals] = [`${settings.unit.toLowerCase()}_seconds`, new Map()];
    for (const entry of periods.flatMap((period) => period.accounts).filter((entry) => entry[resource] > 0)) {
      totals.set(entry.account, (totals.get(entry.account) ?? 0) + entry[resource]);
    }
    const ranking = [...totals].sort((a, b) => b[1] - a[1]);
    const whole = ranking.reduce((sum, [, seconds]) => sum + seconds, 0);
    const colours = new Map(ranking.map(([account], place) => [account, COLOURS[place]]));
    const colourOf = (account) => colours.get(account) ?? OTHERS;
    return [
      el("div", { class: "row" },
        Object.keys(SPANS).map((span) => choice(settings, "span", span, span)),
        el("span", { class: "last" }),
        ["CPU", "GPU"].map((unit) => choice(settings, "unit", unit, `${unit}s`))),
      card(`${settings.unit}s in use on average, by account`, whole > 0 ? chart(periods, resource, colourOf) : faint("No job has had any in this time.")),
      whole > 0 && card(null, table(ranking, {
        Account: ([account]) => [el("span", { class: "swatch", style: `background: ${colourOf(account)}` }), nameOf(account)],
        [`${settings.unit} hours`]: ([, seconds]) => number(seconds / 3600, seconds < 36_000 ? 3 : 0),
        Share: ([, seconds]) => `${number((100 * seconds) / whole)}%`,
      })),
    ];
  },
};
