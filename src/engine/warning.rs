//! What the engine has noticed that the operator should know.

use std::fmt;

use crate::units::{Bytes, Span};

const USUAL_TRAP: &str = "its code may not handle the signal, or may wait for another one (`stop_signal`)";

/// Its text explains its fields. `trap` is a likely cause that the target saw.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Warning {
    IgnoresSignal { name: String, trap: Option<&'static str> },
    SlowToStop { name: String, after: Span, trap: Option<&'static str> },
    Blocked { count: u32 },
    HostFull { each: Bytes },
    WindowOver { end: jiff::Timestamp },
    NeedsDrainTimeout { grace: Span },
    BeyondGrace { timeout: Span, grace: Span },
    NoMemoryLimit,
    JobsTakeNothing,
}

impl Warning {
    /// Whether it keeps the pool from its count.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Blocked { .. } | Self::NoMemoryLimit | Self::JobsTakeNothing)
            || matches!(self, Self::NeedsDrainTimeout { .. } | Self::BeyondGrace { .. })
    }

    /// Whether a worker does not stop as it should.
    pub fn is_about_stopping(&self) -> bool {
        matches!(self, Self::IgnoresSignal { .. } | Self::SlowToStop { .. } | Self::Blocked { .. })
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IgnoresSignal { name, trap } => {
                write!(f, "{name} ignores its stop signal and goes on taking jobs: {}", trap.unwrap_or(USUAL_TRAP))
            }
            Self::SlowToStop { name, after, trap } => write!(
                f,
                "{name} has not stopped {after} after its signal; unless it is in a long job, {}",
                trap.unwrap_or(USUAL_TRAP)
            ),
            Self::HostFull { each } => {
                write!(f, "the host lacks the memory for more workers of {each} each, so none are started")
            }
            Self::WindowOver { end } => write!(f, "a schedule ended at {end}; correct its dates, or remove it"),
            Self::NeedsDrainTimeout { grace } => write!(
                f,
                "the orchestrator kills a worker {grace} after its signal, and this pool's source cannot show who is in a \
                 job, so it does not shrink; if every job fits in that time, say so with `drain_timeout: {grace}`"
            ),
            Self::BeyondGrace { timeout, grace } => write!(
                f,
                "`drain_timeout` is {timeout}, but the orchestrator kills a worker after {grace}; raise that \
                 grace period, or lower `drain_timeout` if every job fits"
            ),
            Self::NoMemoryLimit => write!(
                f,
                "the `memory` metric is a percentage, but the workers have no memory limit; set one, or write an amount like 512m"
            ),
            Self::JobsTakeNothing => {
                write!(f, "jobs end without taking a message, though some wait; check that they read this pool's queue")
            }
            Self::Blocked { count } => write!(
                f,
                "the pool is kept from its count by {count} that will not stop yet. If that is a long job, raise `max`, or give a \
                 `busy` check so that it is not signalled; if not, make workers exit on their signal, or set `drain_timeout`"
            ),
        }
    }
}
