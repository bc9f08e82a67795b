//! What a broker shows of the truth.

use std::time::Duration;

use tidegate_scalers::Reading;

use super::world::World;

/// The kinds of reading that real brokers give. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    /// Exact counters and work in hand, as from a Redis stream.
    Exact,
    /// The depth, and whether the queue was written to, as from a Redis list.
    DepthOnly,
    /// An exact depth, and statistics that are refreshed this often, as from RabbitMQ.
    ReportedEvery(f64),
    /// Messages count as waiting until a commit, which comes this often, as from Kafka.
    CommittedEvery(f64),
}

pub(super) struct Broker {
    view: View,
    /// The truth at the last reading, report or commit, whichever the view goes by, and when that was.
    remembered: (Reading, f64),
}

impl Broker {
    pub fn new(view: View, world: &World<'_>) -> Self {
        Self { view, remembered: (world.truth(), 0.0) }
    }

    pub fn read(&mut self, now: f64, world: &World<'_>) -> Reading {
        let truth = world.truth();
        let bare = Reading { waiting: truth.waiting, max_consumers: truth.max_consumers, ..Reading::default() };
        match self.view {
            View::Exact => truth,
            View::DepthOnly => {
                let written = (truth.arrived, truth.waiting) != (self.remembered.0.arrived, self.remembered.0.waiting);
                self.remembered = (truth, now);
                Reading { written: Some(written), ..bare }
            }
            View::ReportedEvery(period) => {
                let report = self.refreshed(now, period, &truth);
                Reading {
                    waiting: truth.waiting,
                    consumers: Some(world.consumers()),
                    staleness: Duration::from_secs_f64(period),
                    ..report
                }
            }
            View::CommittedEvery(period) => {
                let completed = self.refreshed(now, period, &truth).completed;
                let waiting = truth.arrived.zip(completed).map_or(0, |(arrived, completed)| arrived - completed);
                let uncommitted_for = Some(Duration::from_secs_f64(now - self.remembered.1));
                Reading {
                    waiting,
                    arrived: truth.arrived,
                    completed,
                    consumers: Some(world.consumers()),
                    uncommitted_for,
                    ..bare
                }
            }
        }
    }

    fn refreshed(&mut self, now: f64, period: f64, truth: &Reading) -> Reading {
        if now - self.remembered.1 >= period {
            self.remembered = (truth.clone(), now);
        }
        self.remembered.0.clone()
    }
}
