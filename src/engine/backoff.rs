//! After a failed start or a death, workers are added slowly until one lasts.

use super::{Decision, Fleet, Reason, Seconds};
use crate::units::Span;

const FIRST_PAUSE: Seconds = 1.0;
const LONGEST_PAUSE: Seconds = 60.0;
/// A trial worker that has run this long shows that the fault is over.
const PROOF: Seconds = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Backoff(Option<Trouble>);

#[derive(Clone, Debug)]
struct Trouble {
    pause: Seconds,
    retry_at: Seconds,
    /// The workers that outlived the failure. One more is tried.
    survivors: u32,
    trial_since: Option<Seconds>,
}

impl Backoff {
    pub fn observe(&mut self, now: Seconds, fleet: &Fleet) {
        let working = fleet.running + fleet.healthy;
        if fleet.failures > 0 {
            let pause = match &self.0 {
                // Part of the same batch.
                Some(trouble) if now < trouble.retry_at => trouble.pause,
                Some(trouble) => (2.0 * trouble.pause).min(LONGEST_PAUSE),
                None => FIRST_PAUSE,
            };
            self.0 = Some(Trouble { pause, retry_at: now + pause, survivors: working, trial_since: None });
        } else if let Some(trouble) = &mut self.0 {
            trouble.survivors = trouble.survivors.min(working);
            trouble.trial_since = (working > trouble.survivors).then(|| trouble.trial_since.unwrap_or(now));
            let proven = trouble.trial_since.is_some_and(|since| now - since >= PROOF.min(2.0 * trouble.pause));
            if proven || now >= trouble.retry_at + 5.0 * LONGEST_PAUSE {
                self.0 = None;
            }
        }
    }

    pub fn restrain(&self, now: Seconds, fleet: &Fleet, decision: &mut Decision) {
        let Some(trouble) = &self.0 else { return };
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
