// Numbers and times in words.

export const UNKNOWN = "unknown";

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

/** @type {(format: (value: number) => string) => (value: ?number) => string} */
const orUnknown = (format) => (value) => (value === null ? UNKNOWN : format(value));

export const count = orUnknown((value) => {
  if (value >= 1e6) return short.format(value);
  return (value < 10 ? rough : plain).format(value);
});

export const compact = orUnknown(short.format);

/** From a number per second. */
export const rate = orUnknown((value) => {
  if (value >= 1000) return `${compact(value)}/s`;
  if (value === 0 || value >= 0.1) return `${count(value)}/s`;
  return value * 60 >= 0.1 ? `${count(value * 60)}/min` : `${count(Math.round(value * 360_000) / 100)}/h`;
});

/** From cores, of which one is 100%. */
export const load = orUnknown((value) => `${plain.format(100 * value)}%`);

/** From bytes. */
export const memory = orUnknown((value) =>
  value < 1000 * 2 ** 20 ? `${count(value / 2 ** 20)}\u00a0MiB` : `${count(value / 2 ** 30)}\u00a0GiB`,
);

const UNITS = [
  [86_400, "d", 3600, "h"],
  [3600, "h", 60, "m"],
  [60, "m", 1, "s"],
];

/** From seconds. */
export const span = orUnknown((value) => {
  const seconds = Math.round(value);
  const unit = UNITS.find(([size]) => seconds >= size);
  if (!unit) return `${count(Math.round(value * 100) / 100)}s`;
  const [size, name, partSize, partName] = unit;
  const part = Math.floor((seconds % size) / partSize);
  return `${Math.floor(seconds / size)}${name}${part ? `\u00a0${part}${partName}` : ""}`;
});

/** @type {(amount: number, noun: string) => string} */
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @type {(text: string) => string} */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {(options: Intl.DateTimeFormatOptions) => (time: number) => string} */
const clock = (options) =>
  new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...options }).format;

export const minute = clock({});
export const second = clock({ second: "2-digit" });
export const dayAndMinute = clock({ weekday: "short" });
export const weekday = new Intl.DateTimeFormat(undefined, { weekday: "short" }).format;
export const moment = clock({ month: "short", day: "numeric", second: "2-digit" });
