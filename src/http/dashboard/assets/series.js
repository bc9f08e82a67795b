// From the daemon's samples to stretches of time with a known value.

/** @import {Explanation, Measure} from "./api.js" */
/** @typedef {{from: number, to: number, value: number}} Stretch */
/** @typedef {(time: number) => string} Clock */

/**
 * @typedef {object} Period
 * @property {number} from
 * @property {number} to
 * @property {number} tick The time between the axis' marks.
 * @property {(measure: Measure) => Stretch[]} of
 * @property {number} [now] Where it is not the end.
 * @property {Clock} [mark] Names a mark, where the time of day does not.
 */

const MINUTE = 60_000;
/** A minute's mean is written at the pool's first turn after it, so neighbours can be further apart than a minute. */
const NEIGHBOURS_WITHIN = 1.9 * MINUTE;

/**
 * The period that ends now by the daemon's clock, which the browser's need not match.
 * @param {Explanation} pool
 * @param {"recent" | "history"} range
 * @returns {Period}
 */
export function periodOf(pool, range) {
  const samples = pool[range];
  const times = samples.map(({ at }) => Date.parse(at));
  const to = Date.parse(pool.recent.at(-1).at);
  const from = to - (range === "recent" ? 10 : 24 * 60) * MINUTE;
  // A recent sample holds until the next; a minute's mean stands for the time before it.
  const bounds = times.map((time, index) => {
    if (range === "recent") return [time, times[index + 1] ?? time];
    return [time - times[index - 1] < NEIGHBOURS_WITHIN ? times[index - 1] : time - MINUTE, time];
  });
  const of = (measure) =>
    bounds
      .map(([start, end], index) => ({ from: Math.max(start, from), to: end, value: samples[index][measure] }))
      .filter((stretch) => stretch.value !== null && stretch.to >= from);
  return { from, to, tick: (range === "recent" ? 2 : 6 * 60) * MINUTE, of };
}

/**
 * Splits stretches where time is missing between them.
 * @param {Stretch[]} stretches
 * @returns {Stretch[][]}
 */
export function unbroken(stretches) {
  const runs = [];
  stretches.forEach((stretch, index) => {
    if (stretches[index - 1]?.to !== stretch.from) runs.push([]);
    runs.at(-1).push(stretch);
  });
  return runs;
}

/**
 * The time under the pointer, if that is over this group of charts.
 * @param {Period} period
 * @param {import("./main.js").View} view
 * @param {string} group
 */
export const pointedTime = ({ from, to }, { cursor, over }, group) =>
  over === group ? from + cursor * (to - from) : null;

/** @type {(stretches: Stretch[], time: number) => ?number} */
export const valueAt = (stretches, time) =>
  stretches.findLast(({ from, to }) => from <= time && time <= to)?.value ?? null;
