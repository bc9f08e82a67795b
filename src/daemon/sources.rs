//! A pool's sources, read together and summed.

use std::time::Duration;

use tidegate_scalers::{Consumer, InvalidSource, Reading, Scaler, SourceConfig};

use crate::engine::Queue;

/// The built-in scalers give up sooner; this is for one that does not.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Sources {
    scalers: Vec<Box<dyn Scaler>>,
    configs: Vec<SourceConfig>,
}

/// The sum of the sources that answered, and why the others did not.
pub struct Sum {
    reading: Option<Reading>,
    pub errors: Vec<String>,
}

impl Sources {
    pub fn new(configs: &[SourceConfig]) -> Result<Self, InvalidSource> {
        Ok(Self {
            scalers: configs.iter().map(SourceConfig::scaler).collect::<Result<_, _>>()?,
            configs: configs.to_vec(),
        })
    }

    pub fn custom(scaler: Box<dyn Scaler>) -> Self {
        Self { scalers: vec![scaler], configs: Vec::new() }
    }

    pub fn reconfigure(&mut self, configs: &[SourceConfig]) -> Result<(), InvalidSource> {
        if self.configs != configs {
            *self = Self::new(configs)?;
        }
        Ok(())
    }

    pub async fn consumers(&mut self) -> Vec<Consumer> {
        let lists = self.scalers.iter_mut().map(|scaler| tokio::time::timeout(READ_TIMEOUT, scaler.consumers()));
        futures::future::join_all(lists).await.into_iter().flatten().flatten().collect()
    }

    pub fn default_poll(&self) -> Duration {
        self.scalers.iter().map(|scaler| scaler.default_poll()).max().unwrap_or(Duration::from_secs(1))
    }

    pub fn sleeping_poll(&self) -> Duration {
        self.scalers.iter().map(|scaler| scaler.sleeping_poll()).min().unwrap_or_else(|| self.default_poll())
    }

    pub async fn arrival(&mut self) {
        if self.scalers.is_empty() {
            return std::future::pending().await;
        }
        futures::future::select_all(self.scalers.iter_mut().map(|scaler| scaler.arrival())).await;
    }

    pub async fn read(&mut self) -> Sum {
        let reads = self.scalers.iter_mut().map(|scaler| tokio::time::timeout(READ_TIMEOUT, scaler.read()));
        let mut sum = Sum { reading: None, errors: Vec::new() };
        for result in futures::future::join_all(reads).await {
            match result {
                Ok(Ok(reading)) => sum.reading = sum.reading.into_iter().chain([reading]).reduce(add),
                Ok(Err(error)) => sum.errors.push(error.to_string()),
                Err(_) => sum.errors.push("the source did not answer in time".into()),
            }
        }
        sum
    }
}

impl Sum {
    pub fn queue(&self) -> Queue<'_> {
        match &self.reading {
            Some(reading) if self.errors.is_empty() => Queue::Read(reading),
            Some(reading) => Queue::Partial(reading),
            None if self.errors.is_empty() => Queue::Absent,
            None => Queue::Unreadable,
        }
    }

    /// The reading, if it covers every source.
    pub fn whole(&self) -> Option<&Reading> {
        self.reading.as_ref().filter(|_| self.errors.is_empty())
    }

    pub fn has_stuck_partition(&self) -> bool {
        self.reading.iter().flat_map(|reading| &reading.partitions).any(|partition| partition.stuck)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.reading.iter().flat_map(|reading| reading.warnings.iter().cloned())
    }
}

fn add(a: Reading, b: Reading) -> Reading {
    let both = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
    // Jobs that are known of must not vanish because another source cannot count its own.
    let at_least = |a: Option<u64>, b: Option<u64>| both(a, b).or(a.or(b).filter(|count| *count > 0));
    Reading {
        waiting: a.waiting.saturating_add(b.waiting),
        in_flight: at_least(a.in_flight, b.in_flight),
        delayed: at_least(a.delayed, b.delayed),
        next_due: a.next_due.into_iter().chain(b.next_due).min(),
        arrived: both(a.arrived, b.arrived),
        completed: both(a.completed, b.completed),
        reported_rate: a.reported_rate.into_iter().chain(b.reported_rate).reduce(|a, b| a + b),
        staleness: a.staleness.max(b.staleness),
        uncommitted_for: a.uncommitted_for.max(b.uncommitted_for),
        written: a.written.zip(b.written).map(|(a, b)| a || b).or(a.written.max(b.written).filter(|written| *written)),
        oldest_age: a.oldest_age.max(b.oldest_age),
        max_consumers: a.max_consumers.zip(b.max_consumers).map(|(a, b)| a.saturating_add(b)),
        // One worker reads every source, so partitions limit the pool only if all have them.
        partitions: if a.partitions.is_empty() || b.partitions.is_empty() {
            Vec::new()
        } else {
            [a.partitions, b.partitions].concat()
        },
        rebalancing: a.rebalancing || b.rebalancing,
        grouped: a.grouped && b.grouped,
        consumers: a.consumers.max(b.consumers),
        needs_consumer: a.needs_consumer.or(b.needs_consumer),
        warnings: [a.warnings, b.warnings].concat(),
    }
}
