//! What a run of readings shows about workers that hold messages unacknowledged.

use std::time::Duration;

use tokio::time::Instant;

use crate::Reading;

/// Unacknowledged messages for each consumer at which the warning comes, and at which it goes again.
const HOARD_FROM: u64 = 50;
const HOARD_UNTIL: u64 = 10;

/// Messages that become ready within this time of the last consumer leaving are taken to have been held by it.
const RETURN_WINDOW: Duration = Duration::from_secs(10);
/// How long a worker then stays: the first time, and at most, doubling in between.
const FIRST_STAY: Duration = Duration::from_secs(10 * 60);
const LONGEST_STAY: Duration = Duration::from_secs(160 * 60);

/// Notices consumers that have emptied the queue into their own buffers.
#[derive(Default)]
pub(super) struct Hoarding {
    is_warning: bool,
}

impl Hoarding {
    pub fn warning(&mut self, reading: &Reading) -> Option<String> {
        let each = reading.in_flight.zip(reading.consumers).and_then(|(held, by)| held.checked_div(by.into()));
        self.is_warning = match each {
            Some(each) if self.is_warning => each > HOARD_UNTIL,
            Some(each) => each >= HOARD_FROM && reading.waiting == 0,
            None => false,
        };
        self.is_warning.then(|| {
            "consumers hold many unacknowledged messages each, and new workers cannot take those; \
             unless all are running or scheduled for later, lower the workers' prefetch (basic.qos)"
                .into()
        })
    }
}

/// Without the management API, a worker that holds Celery's ETA tasks looks idle. Stopping it makes them ready, which
/// starts it again. That return is the only sign, and nothing shows when the tasks are done, so a stay has a set length.
#[derive(Default)]
pub(super) struct Returns {
    /// When consumers were last seen on an empty queue, with no telling what they held.
    attended: Option<Instant>,
    /// The start and length of the last stay.
    stay: Option<(Instant, Duration)>,
}

impl Returns {
    pub fn needs_consumer(&mut self, reading: &Reading, now: Instant) -> Option<String> {
        if reading.in_flight.is_some() {
            *self = Self::default();
        } else if reading.consumers.is_some_and(|consumers| consumers > 0) {
            if reading.waiting == 0 {
                self.attended = Some(now);
            }
        } else if self.attended.take_if(|seen| now - *seen > RETURN_WINDOW).is_some() {
            // The consumers left, and nothing came back.
            self.stay.take_if(|(since, length)| now - *since >= *length);
        } else if reading.waiting > 0 && self.attended.take().is_some() && !self.stays(now) {
            self.stay = Some((now, self.stay.map_or(FIRST_STAY, |(_, length)| LONGEST_STAY.min(2 * length))));
        }
        self.stays(now).then(|| {
            "messages came back when the last worker stopped, so it may hold tasks that are not due yet, \
             which only the management API can show"
                .into()
        })
    }

    fn stays(&self, now: Instant) -> bool {
        self.stay.is_some_and(|(since, length)| now - since < length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_return_in_a_row_doubles_the_stay_and_a_clean_stop_ends_it() {
        let (mut returns, start) = (Returns::default(), Instant::now());
        for (second, waiting, consumers, stays) in [
            (0, 0, 1, false),
            (1, 0, 0, false),
            (3, 5, 0, true),
            (600, 0, 1, true),
            (604, 0, 1, false),
            (605, 5, 0, true),
            (1800, 0, 1, true),
            (1806, 0, 1, false),
            (1820, 0, 0, false),
            (1821, 5, 0, false),
            (1830, 0, 1, false),
            (1831, 5, 0, true),
            (2432, 0, 1, false),
        ] {
            let reading = Reading { waiting, consumers: Some(consumers), ..Reading::default() };
            let need = returns.needs_consumer(&reading, start + Duration::from_secs(second));
            assert_eq!(need.is_some(), stays, "at {second} s");
        }
    }
}
