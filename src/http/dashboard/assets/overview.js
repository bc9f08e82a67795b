// The page of all pools.

import { h } from "./dom.js";
import { count, plural, rate, span } from "./format.js";
import { hasQueue, healthsOf, isAtMax, isHeld, isLate, needsAttention, rank } from "./health.js";
import { badges, choice, empty, figure, meter, prose, tile } from "./widgets.js";

/** @import {Status} from "./api.js" */
/** @import {View} from "./main.js" */

/** Rows are drawn so many at a time, which keeps a refresh cheap however many pools there are. */
export const PAGE = 50;

const COLUMNS = ["Pool", "State", "Waiting", "Arrivals", "Expected wait", "Workers"];

/**
 * @param {Status[]} pools
 * @param {View} view
 * @returns {Element[]}
 */
export function overview(pools, view) {
  const search = { type: "search", placeholder: "Filter by name or state", "aria-label": "Filter pools" };
  return [
    h("div.heading", {}, h("h1", {}, "Pools"), h("span.note", {}, `${count(pools.length)} in all`)),
    summary(pools),
    h(
      "section.card.pools",
      { "aria-label": "Pools" },
      h(
        "div.toolbar",
        {},
        h("input", { ...search, value: view.filter, autocomplete: "off", spellcheck: false }),
        choice("Pools to show", "only", { all: "All", attention: "Need attention" }, view.only),
      ),
      pools.length ? listing(pools, view) : empty("There are no pools. Add one to the config, or label a service."),
    ),
  ];
}

/** @param {Status[]} pools */
function summary(pools) {
  const troubled = pools.filter(needsAttention).length;
  const awake = pools.filter((pool) => pool.workers > 0).length;
  const queued = pools.filter(hasQueue);
  /** A sum that leaves pools out says so. */
  const total = (label, key, format, note, among = pools) => {
    const known = among.filter((pool) => pool[key] !== null);
    const missing = among.length - known.length;
    const sum = missing && !known.length ? null : known.reduce((sum, pool) => sum + pool[key], 0);
    return tile(label, format(sum), missing ? `unknown in ${plural(missing, "pool")}` : note);
  };
  return h(
    "dl.tiles",
    {},
    tile("Need attention", count(troubled), `of ${plural(pools.length, "pool")}`, troubled ? "bad" : "good"),
    total("Waiting", "waiting", count, "messages", queued),
    total("Arrivals", "arrival_rate", rate, "in all pools", queued),
    total("Workers", "workers", count, `in ${plural(awake, "pool")}`),
  );
}

/**
 * @param {Status[]} pools
 * @param {View} view
 */
function listing(pools, { filter, only, rows }) {
  const needle = filter.trim().toLowerCase();
  const words = (pool) => [pool.name, ...healthsOf(pool).map(({ label }) => label)];
  const matching = pools
    .filter((pool) => only === "all" || needsAttention(pool))
    .filter((pool) => words(pool).some((word) => word.toLowerCase().includes(needle)))
    .map((pool) => ({ pool, rank: rank(pool) }))
    .sort((a, b) => a.rank - b.rank);
  const shown = matching.slice(0, Number(rows)).map(({ pool }) => row(pool));
  const head = COLUMNS.map((name) => h("th", { scope: "col" }, name));
  const none = needle ? "No pool matches." : "No pool needs attention.";
  return [
    shown.length > 0 && h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, shown)),
    h(
      "div.more",
      {},
      h(
        "span.note",
        { role: "status" },
        shown.length ? `Showing ${count(shown.length)} of ${count(matching.length)}` : none,
      ),
      shown.length < matching.length &&
        h("button", { type: "button", name: "rows", value: shown.length + PAGE }, "Show more"),
    ),
  ];
}

/** @param {Status} pool */
function row(pool) {
  const why = pool.error ?? pool.warnings[0] ?? pool.reasons.join("; ");
  const link = h("a", { href: `#${new URLSearchParams({ pool: pool.name })}` }, pool.name);
  const against = (value, limit, format, tone) => [
    figure(format(value)),
    value !== null && limit !== null && h("span.note", {}, ` of ${format(limit)}`),
    meter(value, limit, tone),
  ];
  const calm = isHeld(pool) ? "quiet" : "good";
  const queue = [
    figure(count(pool.waiting)),
    figure(rate(pool.arrival_rate)),
    against(pool.expected_wait, pool.latency, span, isLate(pool) ? "bad" : calm),
  ];
  const cells = [
    badges(pool),
    ...(hasQueue(pool) ? queue : ["no queue", "–", "–"].map((text) => h("span.note", {}, text))),
    against(pool.workers, pool.max, count, isAtMax(pool) ? "warn" : "info"),
  ];
  return h(
    "tr",
    { "data-key": pool.name },
    h("th", { scope: "row" }, link, h("p.note", { title: why }, prose(why))),
    cells.map((cell, index) => h("td", { "data-label": COLUMNS[index + 1] }, cell)),
  );
}
