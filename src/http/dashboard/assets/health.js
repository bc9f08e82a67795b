// How a pool is doing, in a word.

/** @import {Status} from "./api.js" */
/** @typedef {"bad" | "warn" | "info" | "good" | "quiet"} Tone */
/** @typedef {{label: string, tone: Tone, holds: (pool: Status) => boolean}} Health */

/** @type {(pool: Status) => boolean} */
export const hasQueue = (pool) => pool.has_queue !== false;

/** @type {(pool: Status, start: string) => boolean} */
const because = (pool, start) => pool.reasons.some((reason) => reason.startsWith(start));

/** Messages that a schedule makes wait are no trouble. @type {(pool: Status) => boolean} */
export const isHeld = (pool) => because(pool, "a schedule allows ");

/** @type {(pool: Status) => boolean} */
const isWanting = (pool) => (pool.waiting > 0 || !hasQueue(pool)) && !isHeld(pool);

/** @type {(pool: Status) => boolean} */
export const isLate = (pool) => pool.expected_wait !== null && pool.expected_wait > pool.latency && !isHeld(pool);

/** @type {(pool: Status) => boolean} */
const isAtBudget = (pool) => isWanting(pool) && because(pool, "the budget ");

/** @type {(pool: Status) => boolean} */
const lacksMemory = (pool) => isWanting(pool) && because(pool, "the host's memory ");

/** Wanting exactly `max` is no trouble; only the reasons show that more was wanted. @type {(pool: Status) => boolean} */
export const isAtMax = (pool) => isWanting(pool) && because(pool, "max is ") && !isAtBudget(pool) && !lacksMemory(pool);

/** The most urgent first. @type {Health[]} */
const HEALTHS = [
  { label: "Error", tone: "bad", holds: (pool) => pool.error !== null },
  { label: "Late", tone: "bad", holds: isLate },
  { label: "At max", tone: "warn", holds: isAtMax },
  { label: "At budget", tone: "warn", holds: isAtBudget },
  { label: "Short of memory", tone: "warn", holds: lacksMemory },
  { label: "Warning", tone: "warn", holds: (pool) => pool.warnings.length > 0 },
  { label: "Frozen", tone: "warn", holds: (pool) => pool.frozen },
  { label: "Unknown", tone: "quiet", holds: (pool) => pool.workers === null },
  { label: "Scaling out", tone: "info", holds: (pool) => pool.desired > pool.workers },
  { label: "Scaling in", tone: "info", holds: (pool) => pool.desired < pool.workers || pool.draining > 0 },
  { label: "Held by schedule", tone: "info", holds: isHeld },
  { label: "Steady", tone: "good", holds: (pool) => pool.workers > 0 },
  { label: "Asleep", tone: "quiet", holds: () => true },
];

/** @type {(health: Health) => boolean} */
const isTrouble = ({ tone }) => tone === "bad" || tone === "warn";

/**
 * Every trouble that a pool has, or else its one state.
 * @param {Status} pool
 * @returns {Health[]}
 */
export function healthsOf(pool) {
  const held = HEALTHS.filter((health) => health.holds(pool));
  return isTrouble(held[0]) ? held.filter(isTrouble) : [held[0]];
}

/** @type {(pool: Status) => boolean} */
export const needsAttention = (pool) => healthsOf(pool).some(isTrouble);

/**
 * Lower comes first. Awake pools in good health share a rank, so that their rows stay put as they scale.
 * @param {Status} pool
 */
export function rank(pool) {
  const [health] = healthsOf(pool);
  return isTrouble(health) ? HEALTHS.indexOf(health) : HEALTHS.length + Number(health === HEALTHS.at(-1));
}
