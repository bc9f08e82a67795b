//! One container's use of CPU and memory, from the engine.

use std::{sync::Arc, time::Instant};

use bollard::query_parameters::StatsOptions;
use futures::StreamExt;

use super::{Container, client};
use crate::{engine::Usage, targets::sampler::Sample};

pub async fn sample(container: Option<Arc<Container>>) -> Option<Sample> {
    let (container, docker) = (container?, client::shared().await.ok()?);
    let mut stats = docker.stats(&container.id, Some(StatsOptions { stream: false, one_shot: true }));
    let stats = tokio::time::timeout(client::READ_TIMEOUT, stats.next()).await.ok()??.ok()?;
    let (memory, host) = (stats.memory_stats?, &container.host);
    // The first name is that of cgroup v1.
    let cache = ["total_inactive_file", "inactive_file"].iter().find_map(|name| memory.stats.as_ref()?.get(*name));
    let set = |limit: Option<i64>| limit.filter(|limit| *limit > 0).map(|limit| limit as f64);
    let by_quota = set(host.cpu_quota).map(|quota| quota / set(host.cpu_period).unwrap_or(100_000.0));
    let usage = Usage {
        cpu: None,
        memory: memory.usage?.saturating_sub(cache.copied().unwrap_or(0)) as f64,
        cpu_limit: set(host.nano_cpus).map(|nano| nano / 1e9).or(by_quota),
        memory_limit: set(host.memory),
    };
    Some(Sample { at: Instant::now(), cpu_seconds: stats.cpu_stats?.cpu_usage?.total_usage? as f64 / 1e9, usage })
}
