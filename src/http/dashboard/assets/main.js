// Keeps asking the daemon, and draws the page that the address names.

import { ask } from "./api.js";
import { h, patch } from "./dom.js";
import { moment } from "./format.js";
import { overview, PAGE } from "./overview.js";
import { poolPage, refusalPage } from "./pool.js";

/**
 * What the reader has chosen. A button sets the field that it names.
 * @typedef {object} View
 * @property {string} filter
 * @property {"all" | "attention"} only
 * @property {number | string} rows
 * @property {"recent" | "history"} range
 * @property {?number} cursor How far across the charts the pointer is, from 0 to 1.
 * @property {?string} over The group of charts that it is over.
 */

const REFRESH_MS = 2000;

const main = document.querySelector("main");
/** @type {View} */
const view = { filter: "", only: "all", rows: PAGE, range: "recent", cursor: null, over: null };
/** @type {?{reply: import("./api.js").Reply, at: number}} */
let latest = null;
/** Counts refreshes, so that a slow reply cannot overwrite a later one. */
let turn = 0;
let timer;

const poolName = () => new URLSearchParams(location.hash.slice(1)).get("pool") || null;

function page() {
  if (!latest) return [];
  const { reply } = latest;
  if ("pools" in reply) return overview(reply.pools, view);
  return "pool" in reply ? poolPage(reply.pool, view) : refusalPage(poolName(), reply.refusal);
}

/** @param {Partial<View>} [changes] */
function draw(changes) {
  Object.assign(view, changes);
  patch(main, page());
}

/** @param {boolean} answers */
function showConnection(answers) {
  const connection = document.getElementById("connection");
  connection.className = `badge ${answers ? "good" : "bad"}`;
  connection.textContent = answers ? "Live" : "No answer";
  main.classList.toggle("stale", !answers);
  document.title = [!answers && "No answer", poolName(), "Tidegate"].filter(Boolean).join(" · ");
  const age = latest ? ` What you see is from ${moment(latest.at)}.` : "";
  const outage = h("p.notice.bad", {}, h("strong", {}, "Tidegate does not answer."), `${age} This page keeps trying.`);
  patch(document.getElementById("outage"), answers ? [] : [outage]);
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const reply = await ask(poolName()).catch(() => null);
  if (mine !== turn) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  if (reply) latest = { reply, at: Date.now() };
  showConnection(reply !== null);
  draw();
}

/** @param {PointerEvent} event */
function point({ type, target, clientX }) {
  const frame = type === "pointerleave" ? null : target.closest(".frame")?.getBoundingClientRect();
  const cursor = frame ? Math.min(1, Math.max(0, (clientX - frame.left) / frame.width)) : null;
  const over = frame ? target.closest(".charts").dataset.key : null;
  if (cursor !== view.cursor || over !== view.over) draw({ cursor, over });
}

for (const type of ["pointerdown", "pointermove", "pointerleave"]) main.addEventListener(type, point);
main.addEventListener("input", ({ target }) => draw({ filter: target.value, rows: PAGE }));
main.addEventListener("click", ({ target }) => {
  if (target.matches("button")) draw({ [target.name]: target.value });
});
document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", () => {
  latest = null;
  draw({ cursor: null, over: null });
  main.focus({ preventScroll: true });
  refresh();
});
refresh();
