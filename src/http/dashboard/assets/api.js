// The daemon's replies. `null` is unknown, and is never drawn as 0.

/**
 * @typedef {object} Status
 * @property {string} name
 * @property {?number} waiting
 * @property {?number} in_flight
 * @property {?number} delayed
 * @property {?number} arrival_rate
 * @property {?number} throughput
 * @property {?number} by_backlog
 * @property {?number} by_arrivals
 * @property {?number} desired
 * @property {?number} workers
 * @property {?number} draining
 * @property {?number} max
 * @property {?number} latency
 * @property {?boolean} has_queue
 * @property {?number} expected_wait
 * @property {boolean} frozen
 * @property {string[]} reasons
 * @property {string[]} warnings
 * @property {?string} error
 */

/** @typedef {"waiting" | "arrival_rate" | "expected_wait" | "workers"} Measure */
/** @typedef {{at: string} & Record<Measure, ?number>} Sample */
/** @typedef {{count: ?number, reason: string}} Term */
/** @typedef {{from: string, step: number, rates: (?number)[]}} Prediction */

/**
 * @typedef {object} Worker
 * @property {string} name
 * @property {string} state
 * @property {?number} age
 * @property {boolean} outdated
 * @property {?boolean} busy
 * @property {?number} cpu Cores.
 * @property {?number} memory Bytes.
 */

/**
 * @typedef {object} Detail
 * @property {number} min
 * @property {number} startup
 * @property {Term[]} asks
 * @property {Term[]} ceilings
 * @property {?number} next_change
 * @property {Worker[]} fleet
 * @property {{at: string, from: number, to: number, reasons: string}[]} decisions
 * @property {{seconds: number, worker_seconds: number, peak_workers: number}} totals
 * @property {Sample[]} recent
 * @property {Sample[]} history
 * @property {?Prediction} forecast
 * @property {?string} advice
 */

/** @typedef {Status & Detail} Explanation */
/** @typedef {{pools: Status[]} | {pool: Explanation} | {refusal: string}} Reply */

const PATIENCE_MS = 8000;

/**
 * Asks about one pool, or all. Rejects if the daemon does not answer.
 * @param {?string} name
 * @returns {Promise<Reply>}
 */
export async function ask(name) {
  const path = name === null ? "api/pools" : `api/pools/${encodeURIComponent(name)}`;
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (name !== null && response.status === 404) return { refusal: await response.text() };
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const body = await response.json();
  return name === null ? body : { pool: body };
}
