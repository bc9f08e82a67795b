// One measure over time. Positions are percentages, so it fits any width without being measured.

import { h } from "./dom.js";
import { minute } from "./format.js";
import { unbroken, valueAt } from "./series.js";

/** @import {Period, Stretch} from "./series.js" */

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {Stretch[]} stretches
 * @property {(value: ?number) => string} format
 * @property {boolean} [stepped] Whether the value jumps, rather than moves between readings.
 * @property {number[]} [steps] Round distances between the axis' marks, where powers of ten are not.
 * @property {{label: string, value: ?number}} [limit]
 */

export const DECIMAL_STEPS = Array.from({ length: 20 }, (_, power) =>
  [1, 2, 3, 4, 5, 8].map((digit) => digit * 10 ** (power - 3)),
).flat();

/**
 * @param {Plot} plot
 * @param {Period} period
 * @param {?number} cursor The time under the pointer.
 */
export function chart({ title, stretches, format, stepped, steps = DECIMAL_STEPS, limit }, period, cursor) {
  const peak = stretches.length ? Math.max(...stretches.map(({ value }) => value)) : null;
  const half = (Math.max(peak ?? 0, limit?.value ?? 0) || 2) / 2;
  const step = steps.find((step) => step >= half) ?? half;
  const x = (time) => ((100 * (time - period.from)) / (period.to - period.from)).toFixed(2);
  const y = (value) => (100 - (50 * value) / step).toFixed(2);
  const level = (kind, value) => h(`line.${kind}`, { x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` });

  // Only the end of a stretch leans toward the next, so that a long calm before a burst is not drawn as a ramp.
  const slope = stepped ? 0 : (period.to - period.from) / 150;
  const shapes = unbroken(stretches).map((run) => {
    const corners = run.flatMap(({ from, to, value }, index) => {
      const heldUntil = index === run.length - 1 ? to : to - slope;
      return (heldUntil > from ? [from, heldUntil] : [from]).map((time) => `${x(time)},${y(value)}`);
    });
    return [
      h("path.area", { d: `M${x(run[0].from)},100 ${corners.join(" ")}V100` }),
      h("path.trace", { d: `M${corners.join(" ")}` }),
    ];
  });
  const pointed = cursor === null ? null : valueAt(stretches, cursor);
  return h(
    "svg.plot",
    { role: "img", "aria-label": `${title} from ${minute(period.from)} to ${minute(period.to)}: peak ${format(peak)}` },
    [0, step, 2 * step].map((value) => [
      level("grid", value),
      peak !== null && h("text.level", { x: -8, y: `${y(value)}%` }, format(value)),
    ]),
    ticks(period).map((time) => h("text.time", { x: `${x(time)}%`, y: "100%", dy: 18 }, minute(time))),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shapes),
    peak === null && h("text.nothing", { x: "50%", y: "30%" }, "Nothing is known for this period"),
    peak !== null && limit?.value > 0 && level("limit", limit.value),
    cursor !== null && h("line.cursor", { x1: `${x(cursor)}%`, x2: `${x(cursor)}%`, y2: "100%" }),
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
