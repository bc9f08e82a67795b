// A pool's charts of the past, which share one period and one cursor.

import { chartCard, WHOLE_STEPS } from "./chart.js";
import { h } from "./dom.js";
import { compact, count, rate, second, span } from "./format.js";
import { hasQueue } from "./health.js";
import { periodOf, pointedTime, valueAt } from "./series.js";
import { choice } from "./widgets.js";

/** @import {Explanation} from "./api.js" */
/** @import {View} from "./main.js" */

const TIME_STEPS = [
  ...[0.1, 0.5, 1, 2, 5, 10, 15, 20, 30],
  ...[1, 2, 3, 5, 10, 15, 30].map((minutes) => minutes * 60),
  ...[1, 2, 3, 6, 12, 24].map((hours) => hours * 3600),
];

const GAPS = {
  recent: "A gap is time for which the value is unknown.",
  history: "Means of each minute. In a gap the pool was asleep, or the value is unknown.",
};

/**
 * @param {Explanation} pool
 * @param {View} view
 */
export function trends(pool, view) {
  const period = periodOf(pool, view.range);
  const cursor = pointedTime(period, view, "trends");
  const [promise, max] = [
    { label: "promise", value: pool.latency },
    { label: "max", value: pool.max },
  ];
  const plots = [
    { measure: "waiting", title: "Backlog", format: compact, steps: WHOLE_STEPS },
    { measure: "arrival_rate", title: "Arrivals", format: rate },
    { measure: "expected_wait", title: "Expected wait", format: span, steps: TIME_STEPS, limit: promise },
    { measure: "workers", title: "Workers alive", format: count, steps: WHOLE_STEPS, limit: max, stepped: true },
  ];
  const figures = plots.slice(hasQueue(pool) ? 0 : -1).map((plot) => {
    const stretches = period.of(plot.measure);
    const reading =
      cursor === null
        ? { label: "now", value: pool.recent.at(-1)[plot.measure] }
        : { label: second(cursor), value: valueAt(stretches, cursor) };
    return chartCard({ ...plot, stretches }, period, cursor, reading);
  });
  return h(
    "section.trends",
    {},
    h(
      "div.heading",
      {},
      h("h2", {}, "Over time"),
      choice("Period", "range", { recent: "10 minutes", history: "24 hours" }, view.range),
    ),
    h("div.charts", { "data-key": "trends" }, figures),
    h("p.note", {}, GAPS[view.range]),
  );
}
