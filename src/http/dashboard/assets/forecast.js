// The last day and the next two: arrivals, and the workers that they call for.

import { chartCard, WHOLE_STEPS } from "./chart.js";
import { h } from "./dom.js";
import { count, dayAndMinute, minute, rate, span, weekday } from "./format.js";
import { periodOf, pointedTime, valueAt } from "./series.js";

/** @import {Explanation, Prediction} from "./api.js" */
/** @import {View} from "./main.js" */
/** @import {Stretch} from "./series.js" */

const HOUR = 3_600_000;
/** The engine wakes no worker for less than half a message a minute. */
const LOWEST_RATE = 0.5 / 60;

/**
 * @param {Explanation} pool
 * @param {View} view
 */
export function forecast(pool, view) {
  const { from, step, rates } = pool.forecast;
  const past = periodOf(pool, "history");
  const to = Date.parse(from) + 1000 * step * rates.length;
  const period = { ...past, to, now: past.to, tick: 12 * HOUR, mark };
  const cursor = pointedTime(period, view, "forecast");
  const arrivals = expected(pool.forecast, period.now);
  const workersFor = (value) => (value < LOWEST_RATE ? 0 : Math.ceil(value / pool.throughput - 1e-6));
  const plots = [
    { measure: "arrival_rate", title: "Arrivals", format: rate, ahead: arrivals },
    pool.throughput > 0 && {
      measure: "workers",
      title: "Workers",
      format: count,
      steps: WHOLE_STEPS,
      limit: { label: "max", value: pool.max },
      ahead: arrivals.map((stretch) => ({ ...stretch, value: workersFor(stretch.value) })),
    },
  ];
  const figures = plots.filter(Boolean).map((plot) => {
    const stretches = past.of(plot.measure);
    const peak = plot.ahead.length ? Math.max(...plot.ahead.map(({ value }) => value)) : null;
    const reading =
      cursor === null
        ? { label: "peak ahead", value: peak }
        : { label: dayAndMinute(cursor), value: valueAt([...stretches, ...plot.ahead], cursor) };
    return chartCard({ ...plot, stretches, stepped: true }, period, cursor, reading);
  });
  const notes = [
    `The last day as it was, then the forecast for the busiest minute in each ${span(step)}.`,
    pool.throughput > 0 && `Workers ahead are those arrivals ÷ ${rate(pool.throughput)}, before any ceiling.`,
  ];
  return h(
    "section.trends.forecast",
    {},
    h("h2", {}, "Forecast"),
    h("div.charts", { "data-key": "forecast" }, figures),
    h("p.note", {}, notes.filter(Boolean).join(" ")),
  );
}

/** @type {(prediction: Prediction, now: number) => Stretch[]} */
function expected({ from, step, rates }, now) {
  const at = (index) => Date.parse(from) + 1000 * step * index;
  return rates
    .map((value, index) => ({ from: Math.max(now, at(index)), to: at(index + 1), value }))
    .filter(({ to, value }) => value !== null && to > now);
}

/** Midnight is named for its day. Daylight saving may have moved the mark by an hour. @param {number} time */
const mark = (time) => (new Date(time + HOUR).getHours() < 6 ? weekday(time + HOUR) : minute(time));
