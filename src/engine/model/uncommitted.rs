//! Where a message counts as waiting until its commit: how many of those have been taken already.

use super::Seconds;

#[derive(Clone, Copy, Debug, Default)]
pub struct Uncommitted {
    /// Thought to be finished.
    done: f64,
    age: Seconds,
    at: Seconds,
}

/// The parts of a lag that are not finished.
pub struct Split {
    pub in_hand: f64,
    pub waiting: f64,
}

impl Uncommitted {
    /// `age` is the time since the commits. The workers finish `capacity` a second, and hold up to `slots` at once.
    pub fn split(&mut self, now: Seconds, lag: f64, age: Seconds, capacity: f64, slots: f64) -> Split {
        let elapsed = now - self.at;
        let still_uncommitted = if age < self.age + elapsed { age / (self.age + elapsed) } else { 1.0 };
        let done = ((self.done + capacity * elapsed) * still_uncommitted).min(lag);
        *self = Self { done, age, at: now };
        let in_hand = (lag - done).min(slots);
        Split { in_hand, waiting: lag - done - in_hand }
    }
}
