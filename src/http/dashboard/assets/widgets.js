// Pieces that both pages use.

import { h } from "./dom.js";
import { UNKNOWN } from "./format.js";
import { healthsOf } from "./health.js";

/** @import {Status} from "./api.js" */
/** @import {Child} from "./dom.js" */
/** @import {Tone} from "./health.js" */

/** @type {(label: string, tone: Tone) => Element} */
export const badge = (label, tone) => h(`span.badge.${tone}`, {}, label);

/** @type {(pool: Status) => Element} */
export const badges = (pool) =>
  h(
    "span.badges",
    {},
    healthsOf(pool).map(({ label, tone }) => badge(label, tone)),
  );

/** A formatted number. @type {(text: string) => Element} */
export const figure = (text) => h(text === UNKNOWN ? "span.unknown" : "span.figure", {}, text);

/**
 * A bar that repeats a figure beside it.
 * @param {?number} value
 * @param {?number} whole
 * @param {Tone} tone
 */
export function meter(value, whole, tone) {
  if (value === null || !whole) return null;
  const width = `${(100 * Math.min(1, value / whole)).toFixed(1)}%`;
  return h(`svg.meter.${tone}`, { "aria-hidden": true }, h("rect", { width, height: "100%", rx: 2 }));
}

/**
 * One entry of a `dl.tiles`.
 * @param {string} label
 * @param {string} value
 * @param {string} note
 * @param {Tone} [tone]
 */
export function tile(label, value, note, tone) {
  const shown = h(tone ? `dd.value.toned.${tone}` : "dd.value", {}, figure(value));
  return h("div.card", {}, h("dt", {}, label), shown, h("dd.note", {}, note));
}

/**
 * Buttons of which one is pressed. A click sets the view's `setting`.
 * @param {string} label
 * @param {string} setting
 * @param {Record<string, string>} options
 * @param {string} chosen
 */
export function choice(label, setting, options, chosen) {
  const buttons = Object.entries(options).map(([value, text]) =>
    h("button", { type: "button", name: setting, value, "aria-pressed": value === chosen }, text),
  );
  return h("div.choice", { role: "group", "aria-label": label }, buttons);
}

/** @type {(...children: Child[]) => Element} */
export const empty = (...children) => h("p.empty", {}, children);

/** The daemon's words, in which `this` is code. @type {(text: string) => Child[]} */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
