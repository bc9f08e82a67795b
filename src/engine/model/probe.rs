//! Finding out how few workers would do, where the broker cannot say.
//!
//! With no counters, an empty queue in front of busy workers looks just like an idle pool. So the last known arrival
//! rate is assumed to go on, and lowered step by step until a backlog shows what it really is.

use super::{Seconds, flow::Interval};

const FIRST_CUT: f64 = 0.1;
const DEEPEST_CUT: f64 = 0.5;
/// The most that failed probes lengthen the wait for the next.
const MOST_PATIENCE: f64 = 16.0;

/// What bounds a probe.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub ready: f64,
    pub throughput: f64,
    pub concurrency: f64,
    /// How long a step is watched before the next.
    pub watch: Seconds,
    /// The share of the workers that the queue can cover for until they are back.
    pub safe_cut: f64,
}

#[derive(Clone, Debug)]
pub struct Probe {
    /// The arrival rate assumed while the queue reads empty, and for how long it has.
    assumed: Option<(f64, Seconds)>,
    cut: f64,
    patience: f64,
    /// The workers that were enough before the last step.
    enough: Option<f64>,
    /// The count from which a step down last failed.
    needed: f64,
}

impl Default for Probe {
    fn default() -> Self {
        Self { assumed: None, cut: FIRST_CUT, patience: 1.0, enough: None, needed: 0.0 }
    }
}

impl Probe {
    /// The arrival rate, while it is assumed and not seen.
    pub fn assumed(&self) -> Option<f64> {
        self.assumed.map(|(rate, _)| rate)
    }

    /// The arrivals of an interval that has no counter. `rate` is the estimate so far.
    pub fn arrivals(&mut self, interval: &Interval, saturated: bool, rate: Option<f64>, room: Room) -> f64 {
        let capacity = room.ready * room.throughput;
        let (least, most) = (interval.growth().max(0.0), (interval.growth() + capacity * interval.length).max(0.0));
        if interval.written == Some(false) {
            (self.assumed, self.enough, self.cut) = (None, None, FIRST_CUT);
            return least;
        }
        if saturated || room.ready == 0.0 {
            if self.assumed.take().is_some() {
                if let Some(enough) = self.enough.take() {
                    (self.patience, self.needed) = ((2.0 * self.patience).min(MOST_PATIENCE), enough);
                }
                self.cut = FIRST_CUT;
            }
            return most;
        }
        if let Some(in_flight) = interval.in_flight {
            let busy = (in_flight / room.concurrency).min(room.ready);
            return (busy * room.throughput * interval.length + interval.growth()).clamp(least, most);
        }

        let (assumed, blind_for) = self.assumed.get_or_insert((rate.unwrap_or(capacity).min(capacity), 0.0));
        if interval.waiting_after == 0.0 {
            *blind_for += interval.length;
        }
        let patience = if room.ready <= self.needed * 1.1 { self.patience } else { 1.0 };
        if *blind_for >= room.watch * patience {
            if self.enough.is_some() {
                (self.cut, self.patience) = (2.0 * self.cut, 1.0);
            }
            let workers = (*assumed / room.throughput).ceil().min(room.ready);
            let fewer = workers - (workers * self.cut.min(room.safe_cut).min(DEEPEST_CUT)).max(1.0).floor();
            // Half a worker below, so that rounding up gives that count and no more.
            (*assumed, *blind_for, self.enough) = ((fewer - 0.5).max(0.0) * room.throughput, 0.0, Some(workers));
        }
        (*assumed * interval.length).clamp(least, most)
    }
}
