// Numbers and times for people.

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function inUnits(value, step, units) {
  const power = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log(value) / Math.log(step))));
  const amount = value / step ** power;
  return `${number(amount, amount < 100 ? 1 : 0)} ${units[power]}`;
}

export const bytes = (count) => inUnits(count, 1024, ["B", "KB", "MB", "GB", "TB", "PB"]);
export const megabytes = (count) => bytes(count * 2 ** 20);
export const bandwidth = (bytesPerSecond) => inUnits(bytesPerSecond * 8, 1000, ["b/s", "kb/s", "Mb/s", "Gb/s"]);
export const latency = (nanos) => inUnits(nanos, 1000, ["ns", "µs", "ms", "s"]);

/** To two units: `3h 5m`. */
export function duration(seconds) {
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  const shown = first < 0 ? [] : parts.slice(first, first + 2).filter(([amount]) => amount >= 1);
  return shown.map(([amount, unit]) => Math.floor(amount) + unit).join(" ") || "0s";
}

/** With the date, unless that is today's. */
export function instant(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  const rest = isToday ? { second: "2-digit" } : { month: "short", day: "numeric" };
  return date.toLocaleString(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...rest });
}
