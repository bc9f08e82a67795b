//! Stops that wait for the worker, however long it takes.

use std::{collections::HashMap, time::Duration};

use bollard::{Docker, query_parameters::StopContainerOptions};
use tokio::task::JoinHandle;

/// The engine answers a stop only when the container has ended, and some engines kill it if the caller hangs up.
const AS_LONG_AS_IT_TAKES: Duration = Duration::from_secs(400 * 24 * 3600);
const NEVER_KILL: i32 = -1;

pub struct Drains {
    kill_after: Option<Duration>,
    under_way: HashMap<String, JoinHandle<()>>,
}

impl Drains {
    pub fn new(kill_after: Option<Duration>) -> Self {
        Self { kill_after, under_way: HashMap::new() }
    }

    pub fn contains(&self, id: &str) -> bool {
        self.under_way.contains_key(id)
    }

    /// Sends the container its own stop signal, unless that was done already.
    pub fn begin(&mut self, docker: &Docker, id: &str) {
        let seconds = self.kill_after.map_or(NEVER_KILL, |limit| limit.as_secs_f64().ceil() as i32);
        self.under_way.entry(id.to_owned()).or_insert_with(|| {
            let (docker, id) = (docker.clone().with_timeout(AS_LONG_AS_IT_TAKES), id.to_owned());
            tokio::spawn(async move {
                if let Err(error) =
                    docker.stop_container(&id, Some(StopContainerOptions { t: Some(seconds), signal: None })).await
                {
                    tracing::debug!(container = id, %error, "stop failed");
                }
            })
        });
    }

    /// The ids whose stop has been answered.
    pub fn take_ended(&mut self) -> Vec<String> {
        self.under_way.extract_if(|_, stop| stop.is_finished()).map(|(id, _)| id).collect()
    }
}
