// The page of one pool.

import { h } from "./dom.js";
import { forecast } from "./forecast.js";
import { capitalised, count, load, memory, moment, plural, rate, span } from "./format.js";
import { hasQueue, isLate } from "./health.js";
import { trends } from "./trends.js";
import { badge, badges, empty, figure, prose, tile } from "./widgets.js";

/** @import {Explanation, Term} from "./api.js" */
/** @import {Child} from "./dom.js" */
/** @import {View} from "./main.js" */

const WORKER_TONES = {
  starting: "info",
  running: "good",
  healthy: "good",
  unhealthy: "bad",
  stalled: "bad",
  unplaced: "bad",
  draining: "warn",
};

/**
 * @param {Explanation} pool
 * @param {View} view
 * @returns {Element[]}
 */
export function poolPage(pool, view) {
  const notices = [
    pool.error !== null && notice("bad", "Error", pool.error),
    pool.warnings.map((warning) => notice("warn", "Warning", warning)),
  ];
  return [
    heading(pool.name, badges(pool)),
    h("div.notices", {}, notices),
    summary(pool),
    h("div.analysis", {}, why(pool), h("div.trends", {}, trends(pool, view), pool.forecast && forecast(pool, view))),
    h("div.records", {}, fleet(pool), decisions(pool)),
  ];
}

/** For a pool that does not exist, or whose labels are wrong. @type {(name: string, why: string) => Element[]} */
export const refusalPage = (name, why) => [heading(name), h("div.notices", {}, notice("bad", "Error", why))];

/** @type {(name: string, state?: Child) => Element} */
const heading = (name, state) =>
  h("div.heading", {}, h("a.back", { href: "#pools" }, "Pools"), h("h1", {}, name), state);

/** @type {(tone: string, title: string, text: string) => Element} */
const notice = (tone, title, text) => h(`p.notice.${tone}`, {}, h("strong", {}, `${title}: `), prose(text));

/** @param {Explanation} pool */
function summary(pool) {
  const others = [
    pool.in_flight === null ? "in flight unknown" : `${count(pool.in_flight)} in flight`,
    pool.delayed > 0 && `${count(pool.delayed)} delayed`,
  ];
  const size = [
    `${count(pool.desired)} wanted`,
    pool.draining > 0 && `${pool.draining} draining`,
    `range ${pool.min}–${count(pool.max)}`,
  ];
  const listed = (parts) => parts.filter(Boolean).join(" · ");
  const queue = [
    tile("Waiting", count(pool.waiting), listed(others)),
    tile(
      "Expected wait",
      span(pool.expected_wait),
      `the promise is ${span(pool.latency)}`,
      isLate(pool) ? "bad" : undefined,
    ),
  ];
  const workers = tile("Workers", count(pool.workers), listed(size));
  return h("dl.tiles", {}, workers, hasQueue(pool) ? queue : use(pool), savings(pool));
}

/** In place of the queue's figures, where there is no queue. @param {Explanation} pool */
function use({ fleet }) {
  const mean = (label, key, format, note) => {
    const values = fleet.map((worker) => worker[key]).filter((value) => value !== null);
    const sum = values.reduce((sum, value) => sum + value, 0);
    return values.length > 0 && tile(label, format(sum / values.length), note);
  };
  return [mean("CPU", "cpu", load, "of one core, per worker"), mean("Memory", "memory", memory, "per worker")];
}

/** @param {Explanation} pool */
function savings({ totals }) {
  const atPeak = totals.peak_workers * totals.seconds;
  const saved = Math.max(0, atPeak - totals.worker_seconds);
  const note = atPeak
    ? `${Math.round((100 * saved) / atPeak)}% less than the peak of ${totals.peak_workers} for ${span(totals.seconds)}`
    : `no worker seen in ${span(totals.seconds)}`;
  return tile("Worker-hours saved", count(Math.round(saved / 3.6) / 1000), note);
}

/** @param {Explanation} pool */
function why(pool) {
  const asks = pool.asks.filter((ask) => ask.count > 0).sort((a, b) => b.count - a.count);
  const quiet = pool.asks.filter((ask) => ask.count === 0);
  const each = rate(pool.throughput);
  const sums = [
    { count: pool.by_backlog, reason: `backlog: ${count(pool.waiting)} ÷ ${span(pool.latency)} ÷ ${each}` },
    { count: pool.by_arrivals, reason: `arrivals: ${rate(pool.arrival_rate)} ÷ ${each}` },
  ];
  const reasons = pool.reasons.map((reason, index) =>
    h("li", {}, prose(index ? `then ${reason}` : capitalised(reason))),
  );
  return h(
    "section.card.why",
    {},
    h("h2", {}, pool.desired === null ? "Why nothing is decided" : `Why ${plural(pool.desired, "worker")}`),
    h("ol.reasons", {}, reasons),
    terms("Asks · the largest wins", asks),
    terms("Asking for none now", quiet),
    terms(
      "Ceilings · the lowest wins",
      pool.ceilings.toSorted((a, b) => a.count - b.count),
    ),
    sums.some((sum) => sum.count !== null) && terms("The sum", sums),
    h("h3", {}, "One worker"),
    h("p", {}, `${pool.throughput === null ? "Takes" : `Does ${each}, and takes`} ${span(pool.startup)} to start.`),
    pool.advice && [h("h3", {}, "Advised limits"), h("p.advice", {}, advice(pool.advice))],
    h("h3", {}, "Next"),
    h("p", {}, prose(next(pool))),
  );
}

/** The limits are to be copied, and their grounds follow in brackets. @param {string} text */
function advice(text) {
  const [, limits, grounds] = text.match(/^(.*?) \((.*)\)$/) ?? [];
  return limits ? [h("code", {}, limits), h("br"), h("span.note", {}, `${capitalised(grounds)}.`)] : text;
}

/** @type {(title: string, list: Term[]) => Child} */
function terms(title, list) {
  const term = ({ count: asked, reason }) =>
    h(
      "li",
      {},
      asked === null ? h("b", { title: "unknown" }, "?") : h("b", {}, count(asked)),
      h("span", {}, prose(reason)),
    );
  return list.length > 0 && [h("h3", {}, title), h("ul.terms", {}, list.map(term))];
}

/** @param {Explanation} pool */
function next({ next_change, frozen, name }) {
  if (next_change !== null)
    return `A timer ends in ${span(Math.ceil(next_change))}. More work can change the count sooner.`;
  return frozen
    ? `No change until \`tidegate resume ${name}\`.`
    : "No timer is running. The count changes when the load does.";
}

/**
 * A card with a table that scrolls, by keyboard too.
 * @param {string} title
 * @param {string[]} columns
 * @param {Child[][]} rows
 * @param {string} otherwise
 */
function record(title, columns, rows, otherwise) {
  const line = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  const table = h(
    "table",
    {},
    h("thead", {}, line("th", columns)),
    h(
      "tbody",
      {},
      rows.map((cells) => line("td", cells)),
    ),
  );
  return h(
    `section.card.record.${title.toLowerCase()}-record`,
    {},
    h("h2", {}, title),
    rows.length ? h("div.scroller", { tabindex: 0, role: "region", "aria-label": title }, table) : empty(otherwise),
  );
}

/** @param {Explanation} pool */
function fleet(pool) {
  // The daemon keeps the last list that it saw, which says nothing of now.
  if (pool.workers === null) return record("Workers", [], [], "Unknown: the workers cannot be seen.");
  const isMeasured = pool.fleet.some((worker) => worker.memory !== null);
  const rows = pool.fleet.map(({ name, state, busy, outdated, age, ...used }) => [
    [h("code", {}, name), isMeasured && h("p.note.use", {}, usage(used))],
    h(
      "span.badges",
      {},
      badge(capitalised(state), WORKER_TONES[state] ?? "quiet"),
      busy && badge("In a job", "quiet"),
      outdated && badge("Outdated", "warn"),
    ),
    figure(span(age === null ? null : Math.round(age))),
  ]);
  return record("Workers", ["Name", "State", "Age"], rows, "No worker is running.");
}

/** @param {{cpu: ?number, memory: ?number}} used */
function usage(used) {
  const parts = [used.cpu !== null && `CPU\u00a0${load(used.cpu)}`, used.memory !== null && memory(used.memory)];
  return parts.filter(Boolean).join(" · ") || "not measured yet";
}

/** @param {Explanation} pool */
function decisions(pool) {
  const rows = pool.decisions.map(({ at, from, to, reasons }) => [
    h("time.note", { datetime: at }, moment(Date.parse(at))),
    h(`span.change.${to > from ? "info" : "quiet"}`, {}, `${from} → ${to}`),
    prose(reasons),
  ]);
  return record("Decisions", ["When", "Workers", "Why"], rows, "No change of count is on record.");
}
