//! What the engine has noticed that the operator should know.

use std::fmt;

use crate::units::Span;

const USUAL_TRAP: &str = "its code may not handle the signal, or may wait for another one (`stop_signal`)";

/// Its text explains its fields. `trap` is a likely cause that the target saw.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Warning {
    IgnoresSignal { name: String, trap: Option<&'static str> },
    SlowToStop { name: String, after: Span, trap: Option<&'static str> },
    Blocked { count: u32 },
}

impl Warning {
    /// Whether it keeps the pool from its count.
    pub fn is_error(&self) -> bool {
        matches!(self, Self::Blocked { .. })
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
            Self::Blocked { count } => write!(
                f,
                "the pool is kept from its count by {count} that will not stop yet. If that is a long job, raise `max`, or give a \
                 `busy` check so that it is not signalled; if not, make workers exit on their signal, or set `drain_timeout`"
            ),
        }
    }
}
