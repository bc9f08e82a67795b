// One measure over time. Positions are percentages, so it fits any width without being measured.

import { h } from "./dom.js";
import { dayAndMinute, minute } from "./format.js";
import { unbroken, valueAt } from "./series.js";
import { figure } from "./widgets.js";

/** @import {Period, Stretch} from "./series.js" */

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {Stretch[]} stretches
 * @property {Stretch[]} [ahead] What is expected, which is drawn fainter.
 * @property {(value: ?number) => string} format
 * @property {boolean} [stepped] Whether the value jumps, rather than moves between readings.
 * @property {number[]} [steps] Round distances between the axis' marks, where powers of ten are not.
 * @property {{label: string, value: ?number}} [limit]
 */

const DECIMAL_STEPS = Array.from({ length: 20 }, (_, power) =>
  [1, 2, 3, 4, 5, 8].map((digit) => digit * 10 ** (power - 3)),
).flat();
export const WHOLE_STEPS = DECIMAL_STEPS.filter((step) => step >= 1);

const STRETCHED = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };

/**
 * A chart with its title, and one value in figures.
 * @param {Plot & {measure: string}} plot
 * @param {Period} period
 * @param {?number} cursor The time under the pointer.
 * @param {{label: string, value: ?number}} reading
 */
export function chartCard(plot, period, cursor, reading) {
  const caption = h(
    "figcaption",
    {},
    h("h3", {}, plot.title),
    plot.limit && h("span.note.legend", {}, `${plot.limit.label} ${plot.format(plot.limit.value)}`),
    h("span.reading", {}, h("span.note", {}, `${reading.label} `), figure(plot.format(reading.value))),
  );
  return h(`figure.card.chart.${plot.measure}`, {}, caption, h("div.frame", {}, chart(plot, period, cursor)));
}

/**
 * @param {Plot} plot
 * @param {Period} period
 * @param {?number} cursor The time under the pointer.
 */
function chart({ title, stretches, ahead = [], format, stepped, steps = DECIMAL_STEPS, limit }, period, cursor) {
  const all = [...stretches, ...ahead];
  const peak = all.length ? Math.max(...all.map(({ value }) => value)) : null;
  const half = (Math.max(peak ?? 0, limit?.value ?? 0) || 2) / 2;
  const step = steps.find((step) => step >= half) ?? half;
  const x = (time) => ((100 * (time - period.from)) / (period.to - period.from)).toFixed(2);
  const y = (value) => (100 - (50 * value) / step).toFixed(2);
  const level = (kind, value) => h(`line.${kind}`, { x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` });

  // Only the end of a stretch leans toward the next, so that a long calm before a burst is not drawn as a ramp.
  const slope = stepped ? 0 : (period.to - period.from) / 150;
  const shape = (run) => {
    const corners = run.flatMap(({ from, to, value }, index) => {
      const heldUntil = index === run.length - 1 ? to : to - slope;
      return (heldUntil > from ? [from, heldUntil] : [from]).map((time) => `${x(time)},${y(value)}`);
    });
    return [
      h("path.area", { d: `M${x(run[0].from)},100 ${corners.join(" ")}V100` }),
      h("path.trace", { d: `M${corners.join(" ")}` }),
    ];
  };
  const upright = (kind, time) => h(`line.${kind}`, { x1: `${x(time)}%`, x2: `${x(time)}%`, y2: "100%" });
  const [clock, mark] = [period.now ? dayAndMinute : minute, period.mark ?? minute];
  const pointed = cursor === null ? null : valueAt(all, cursor);
  return h(
    "svg.plot",
    { role: "img", "aria-label": `${title} from ${clock(period.from)} to ${clock(period.to)}: peak ${format(peak)}` },
    [0, step, 2 * step].map((value) => [
      level("grid", value),
      peak !== null && h("text.level", { x: -8, y: `${y(value)}%` }, format(value)),
    ]),
    ticks(period).map((time) => h("text.time", { x: `${x(time)}%`, y: "100%", dy: 18 }, mark(time))),
    h("svg", STRETCHED, unbroken(stretches).map(shape)),
    ahead.length > 0 && h("svg.ahead", STRETCHED, unbroken(ahead).map(shape)),
    period.now && [upright("now", period.now), h("text", { x: `${x(period.now)}%`, y: -4 }, "now")],
    peak === null && h("text.nothing", { x: "50%", y: "30%" }, "Nothing is known for this period"),
    peak !== null && limit?.value > 0 && level("limit", limit.value),
    cursor !== null && upright("cursor", cursor),
    pointed !== null && h("circle", { cx: `${x(cursor)}%`, cy: `${y(pointed)}%`, r: 4 }),
  );
}

/**
 * Round times of the local day.
 * @param {Period} period
 */
function ticks({ from, to, tick }) {
  const times = [];
  for (let time = new Date(from).setHours(0, 0, 0, 0); time <= to; time += tick) if (time >= from) times.push(time);
  return times;
}
