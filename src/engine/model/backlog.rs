//! The age of each part of the backlog, from the history of arrivals, taking the queue to be first in, first out.

use std::collections::VecDeque;

use super::Seconds;

/// How finely ages are told apart, in parts for each latency.
const PARTS: f64 = 60.0;

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub arrived: Seconds,
    pub count: f64,
}

#[derive(Clone, Debug)]
pub struct Backlog {
    latency: Seconds,
    /// Oldest first.
    parts: VecDeque<Part>,
}

impl Backlog {
    pub fn new(latency: Seconds) -> Self {
        Self { latency, parts: VecDeque::new() }
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter()
    }

    pub fn oldest_age(&self, now: Seconds) -> Seconds {
        self.parts.front().map_or(0.0, |part| now - part.arrived)
    }

    /// Adds what arrived at or after `since`, then takes from the front until `waiting` are left.
    pub fn update(&mut self, since: Seconds, arrivals: f64, waiting: f64) {
        let held: f64 = self.parts.iter().map(|part| part.count).sum();
        let mut taken = (held + arrivals - waiting).clamp(0.0, held);
        let new = waiting - (held - taken);
        while let Some(part) = self.parts.front_mut().filter(|_| taken > 0.0) {
            let count = part.count.min(taken);
            (part.count, taken) = (part.count - count, taken - count);
            self.parts.pop_front_if(|part| part.count < 1e-6);
        }
        match self.parts.back_mut() {
            _ if waiting <= 0.0 => self.parts.clear(),
            _ if new < 1e-6 => {}
            Some(last) if since - last.arrived < self.latency / PARTS => last.count += new,
            _ => self.parts.push_back(Part { arrived: since, count: new }),
        }
        // Among the late it no longer matters which came first.
        while self.parts.get(1).is_some_and(|second| since - second.arrived > 2.0 * self.latency) {
            let second = self.parts.remove(1).map_or(0.0, |part| part.count);
            self.parts[0].count += second;
        }
    }

    /// The broker says that its oldest message is older than the history shows. It is believed for that one message,
    /// and for a backlog with no history the rest are spread evenly since.
    pub fn backdate(&mut self, now: Seconds, age: Seconds) {
        let Some(&front) = self.parts.front().filter(|part| part.arrived == now && age > 0.0) else { return };
        let slices = front.count.min(PARTS).ceil();
        self.parts.pop_front();
        for slice in (0..slices as u32).rev() {
            let arrived = now - age * (1.0 - f64::from(slice) / slices);
            self.parts.push_front(Part { arrived, count: front.count / slices });
        }
    }
}
