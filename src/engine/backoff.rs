//! After a failed start or a death, workers are added slowly until one lasts.

use super::{Decision, Fleet, Reason, Seconds};
use crate::units::Span;

const FIRST_PAUSE: Seconds = 1.0;
const LONGEST_PAUSE: Seconds = 60.0;
/// How long a fault that seemed over is remembered.
const MEMORY: Seconds = 300.0;

#[derive(Clone, Debug, Default)]
pub struct Backoff(Option<Trouble>);

#[derive(Clone, Debug)]
struct Trouble {
    pause: Seconds,
    retry_at: Seconds,
    /// The workers that outlived the failure. One more is tried.
    survivors: u32,
    trial_since: Option<Seconds>,
    over: bool,
}

impl Backoff {
    /// Whether a failure has happened that no worker has disproved yet.
    pub fn is_troubled(&self) -> bool {
        self.0.as_ref().is_some_and(|trouble| !trouble.over)
    }

    pub fn observe(&mut self, now: Seconds, fleet: &Fleet) {
        let working = fleet.running + fleet.healthy;
        self.0.take_if(|trouble| now >= trouble.retry_at + MEMORY || fleet.successes > 0);
        if fleet.failures > 0 {
            // A large fleet loses one now and then, which is no reason to slow it down.
            let stray = working > 4 * fleet.failures;
            let pause = match &self.0 {
                // Part of the same batch.
                Some(trouble) if now < trouble.retry_at => trouble.pause,
                Some(trouble) if !(trouble.over && stray) => (2.0 * trouble.pause).min(LONGEST_PAUSE),
                _ => FIRST_PAUSE,
            };
            self.0 = Some(Trouble { pause, retry_at: now + pause, survivors: working, trial_since: None, over: false });
        } else if let Some(trouble) = &mut self.0 {
            trouble.survivors = trouble.survivors.min(working);
            trouble.trial_since = (working > trouble.survivors).then(|| trouble.trial_since.unwrap_or(now));
            // The trial must outlive more each time, since a worker may take a while to crash.
            trouble.over |=
                trouble.trial_since.is_some_and(|since| now - since >= (3.0 * trouble.pause).min(LONGEST_PAUSE / 2.0));
        }
    }

    pub fn restrain(&self, now: Seconds, fleet: &Fleet, decision: &mut Decision) {
        let Some(trouble) = self.0.as_ref().filter(|trouble| !trouble.over) else { return };
        let left = (trouble.retry_at - now).max(0.0);
        let allowed = if left > 0.0 { 0 } else { trouble.survivors + 1 };
        if allowed.max(fleet.active()) < decision.desired {
            decision.lower_to(allowed.max(fleet.active()), Reason::BackingOff { left: Span::rounded(left) });
            if left > 0.0 {
                decision.wake_within(left);
            }
        }
    }
}
