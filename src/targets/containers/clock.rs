//! The engine's clock. It dates containers and events, and on another host it need not agree with ours.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use bollard::Docker;
use jiff::{SignedDuration, Timestamp};

use crate::lock;

const COMPARE_EVERY: Duration = Duration::from_secs(300);

/// How far it is ahead, and when that was last asked.
static LEAD: Mutex<(SignedDuration, Option<Instant>)> = Mutex::new((SignedDuration::ZERO, None));

/// Asks the engine for its time. A proxy may not allow that, and then it is taken to be ours.
pub async fn read(docker: &Docker) -> Timestamp {
    let asked = Timestamp::now();
    let told: Option<Timestamp> = docker.info().await.ok().and_then(|info| info.system_time?.parse().ok());
    let lead = told.map(|told| least_lead(told, asked, Timestamp::now()));
    let mut known = lock(&LEAD);
    *known = (lead.unwrap_or(known.0), Some(Instant::now()));
    told.unwrap_or(Timestamp::now() + known.0)
}

/// Either clock may be set while the daemon runs.
pub async fn keep_up(docker: &Docker) {
    if lock(&LEAD).1.is_none_or(|compared| compared.elapsed() > COMPARE_EVERY) {
        read(docker).await;
    }
}

/// What the engine's clock showed at a moment of ours.
pub fn at(ours: Timestamp) -> Timestamp {
    ours + lock(&LEAD).0
}

/// The time since a moment on the engine's clock.
pub fn since(theirs: Timestamp) -> Duration {
    at(Timestamp::now()).duration_since(theirs).try_into().unwrap_or_default()
}

/// Zero for clocks that agree, however slow the call.
fn least_lead(told: Timestamp, asked: Timestamp, answered: Timestamp) -> SignedDuration {
    told.duration_since(told.max(asked).min(answered))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_that_a_call_takes_is_no_lead() {
        let second = |number| Timestamp::from_second(number).unwrap();
        let leads = [40, 102, 163].map(|told| least_lead(second(told), second(100), second(103)).as_secs());
        assert_eq!(leads, [-60, 0, 60]);
    }
}
