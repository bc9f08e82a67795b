//! How long a start takes, where arrivals or other workers hide the first jobs of the new ones.
//!
//! Once enough workers to turn the backlog have been ordered, it goes on as it did until they are at work.

use super::{Seconds, flow::Interval, readiness::PATIENCE};

/// The fewest messages by which the new workers must turn the backlog between two readings, for it to be seen.
const VISIBLE: f64 = 3.0;
/// How far the backlog's slope may stray and still be the same.
const STRAY: f64 = 0.25;

/// The time since the pool grew.
#[derive(Clone, Copy, Debug)]
struct Wait {
    /// The workers that there were before.
    old: f64,
    began: Seconds,
    steepest: f64,
    enough: Option<Course>,
}

/// The backlog's course at the moment when enough workers had been ordered.
#[derive(Clone, Copy, Debug)]
struct Course {
    since: Seconds,
    depth: f64,
    slope: f64,
}

impl Course {
    /// A backlog that has bent had its workers by then, and falls now because the arrivals have ended.
    fn was_kept(&self, until: Seconds, depth: f64) -> bool {
        depth - self.depth >= (self.slope - STRAY * self.slope.abs()) * (until - self.since) - VISIBLE
    }
}

#[derive(Clone, Debug, Default)]
pub struct Turnaround {
    alive: f64,
    wait: Option<Wait>,
}

impl Turnaround {
    /// Follows the count through a time that says nothing about starts.
    pub fn skip(&mut self, alive: f64) {
        *self = Self { alive, wait: None };
    }

    /// Whether workers that would turn the backlog have so far made no difference to it.
    pub fn is_awaited(&self, interval: &Interval) -> bool {
        let course = self.wait.and_then(|wait| wait.enough);
        course.is_some_and(|course| course.was_kept(interval.end, interval.waiting_after))
    }

    /// Gives a start-up time as the backlog turns. `rate` is one worker's.
    pub fn observe(&mut self, interval: &Interval, alive: f64, rate: f64, concurrency: f64) -> Option<Seconds> {
        let (from, slope) = (interval.end - interval.length, interval.growth() / interval.length);
        let old = std::mem::replace(&mut self.alive, alive);
        let depth = interval.waiting_before;
        let begun = Wait { old, began: from, steepest: slope, enough: None };
        let mut wait = self.wait.take().or((alive > old && depth > 0.0).then_some(begun))?;

        // Twice their rate, since that may be too low an estimate.
        let most_by_the_old = wait.old * (2.0 * rate * interval.length + concurrency);
        if -interval.growth() > most_by_the_old {
            let course = wait.enough.filter(|course| course.was_kept(from, depth))?;
            return Some(from + interval.length / 2.0 - course.since);
        }
        wait.steepest = wait.steepest.max(slope);
        let fall = ((alive - wait.old) * rate - wait.steepest) * interval.length;
        let course = Course { since: from, depth, slope: wait.steepest };
        wait.enough = (fall >= most_by_the_old + VISIBLE).then(|| wait.enough.unwrap_or(course));
        self.wait = (interval.waiting_after > 0.0 && alive > wait.old && from - wait.began < PATIENCE).then_some(wait);
        None
    }
}
