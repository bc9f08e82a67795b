//! Noticing another Tidegate that shares nothing with this one but the engine.
//!
//! Every container that Tidegate makes names its maker. The younger of two daemons stands by.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bollard::Docker;
use jiff::Timestamp;

use super::{Container, clock, is_generated_id};
use crate::targets::TargetError;

/// Its value is when the maker started, in Unix milliseconds by the engine's clock, a slash, and the id of the maker's
/// container if it has one.
pub const MAKER_LABEL: &str = "tidegate.maker";
/// A maker that is not in a container shows that it lives only by making containers.
const SIGN_OF_LIFE: Duration = Duration::from_secs(600);

/// First read after the clocks were compared.
static STARTED: LazyLock<Timestamp> = LazyLock::new(|| clock::at(Timestamp::now()));

/// The engine mounts `/etc/hostname` from a folder named for the container, whatever the host name is set to.
pub static OWN_CONTAINER: LazyLock<Option<String>> = LazyLock::new(|| {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").ok()?;
    let hostname_mount = mounts.lines().find(|line| line.split(' ').nth(4) == Some("/etc/hostname"))?;
    hostname_mount.split(['/', ' ']).find(|part| is_generated_id(part)).map(str::to_owned)
});

pub fn signature() -> String {
    format!("{}/{}", STARTED.as_millisecond(), OWN_CONTAINER.as_deref().unwrap_or_default())
}

/// Where an older daemon that is still at work on these containers runs.
pub async fn find(docker: &Docker, containers: &[Arc<Container>]) -> Result<Option<String>, TargetError> {
    let mut homes = BTreeSet::new();
    for container in containers {
        let Some((started, home)) = container.label(MAKER_LABEL).and_then(|maker| maker.split_once('/')) else {
            continue;
        };
        let Some(started) = started.parse().ok().filter(|started| *started < STARTED.as_millisecond()) else {
            continue;
        };
        // A daemon that was killed may have left a request with the engine, which is no sign of life.
        let made_since = container.created > *STARTED + Duration::from_secs(5);
        if home.is_empty() && made_since && clock::since(container.created) < SIGN_OF_LIFE {
            return Ok(Some("outside Docker".into()));
        } else if is_generated_id(home) && OWN_CONTAINER.as_deref() != Some(home) {
            homes.insert((started, home));
        }
    }
    for (started, home) in homes {
        let home = Container::inspect(docker, home).await?;
        if let Some(home) =
            home.filter(|home| home.worker_state().is_some() && home.started.as_millisecond() <= started)
        {
            return Ok(Some(format!("in the container {}", home.name)));
        }
    }
    Ok(None)
}
