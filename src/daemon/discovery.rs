//! Pools that the labels of a Compose project's services describe.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use crate::{
    config::{Config, PoolConfig},
    engine::Amounts,
    targets::{TargetError, compose::LabelWatch},
};

/// A pool outlives its containers for long enough to make a pruned one again, or to clear up after `down`.
const KEPT_WHEN_GONE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Pools {
    pub valid: BTreeMap<String, PoolConfig>,
    /// By service, what is wrong with its labels.
    pub refused: BTreeMap<String, String>,
}

struct Service {
    /// The last config that was valid, which runs on while a newer one is refused.
    config: Option<PoolConfig>,
    problem: Option<String>,
    gone_since: Option<Instant>,
}

pub struct Discovery {
    watch: LabelWatch,
    budgets: Amounts,
    services: HashMap<String, Service>,
    read_once: bool,
    error: Option<TargetError>,
}

impl Discovery {
    /// `None` unless a project is named, or this process may be part of one.
    pub fn of(config: &Config) -> Option<Self> {
        Some(Self {
            watch: LabelWatch::new(config.daemon.project.clone())?,
            budgets: config.daemon.budgets.clone(),
            services: HashMap::new(),
            read_once: false,
            error: None,
        })
    }

    /// The labels are judged against these at once.
    pub fn set_budgets(&mut self, budgets: &Amounts) {
        self.read_once &= std::mem::replace(&mut self.budgets, budgets.clone()) == *budgets;
    }

    pub async fn refresh(&mut self) -> Result<(), TargetError> {
        let Some((project, mut labelled)) = self.watch.read().await? else { return Ok(()) };
        self.services.retain(|name, service| {
            service.gone_since =
                (!labelled.contains_key(name)).then(|| service.gone_since.unwrap_or_else(Instant::now));
            let kept = service.gone_since.is_none_or(|since| since.elapsed() < KEPT_WHEN_GONE);
            if !kept {
                tracing::info!(pool = name, "the pool has ended with its service");
            }
            kept
        });
        for (name, labels) in labelled.extract_if(|_, labels| !labels.is_empty()) {
            let parsed = PoolConfig::from_labels(&project, &name, &labels, &self.budgets);
            let service =
                self.services.entry(name.clone()).or_insert(Service { config: None, problem: None, gone_since: None });
            service.problem = parsed.as_ref().err().map(ToString::to_string);
            if parsed.as_ref().is_ok_and(|config| service.config.as_ref() != Some(config)) {
                tracing::info!(
                    pool = name,
                    "the service's labels describe {} pool",
                    if service.config.is_some() { "a changed" } else { "a new" }
                );
            }
            service.config = parsed.ok().or(service.config.take());
        }
        self.services.retain(|name, _| !labelled.contains_key(name));
        Ok(())
    }

    /// Waits until the labels may have changed, and reads them. It may be dropped at any moment.
    pub async fn follow(&mut self) {
        let waiting = self.services.values().any(|service| service.gone_since.is_some());
        if self.read_once {
            let _ =
                tokio::time::timeout(if waiting { KEPT_WHEN_GONE / 4 } else { Duration::MAX }, self.watch.changed())
                    .await;
        }
        let error = self.refresh().await.err();
        if let Some(error) = error.as_ref().filter(|_| error != self.error) {
            tracing::warn!("the services' labels cannot be read: {error}");
        }
        (self.read_once, self.error) = (true, error);
    }

    /// The file's pools and the labels'. Where both speak of a name or a service, the file wins.
    pub fn merged(this: Option<&Self>, file: &BTreeMap<String, PoolConfig>) -> Pools {
        let mut pools = Pools { valid: file.clone(), ..Pools::default() };
        for (name, service) in this.iter().flat_map(|this| &this.services) {
            if !file.contains_key(name) && !file.values().any(|pool| pool.scales_service(name)) {
                pools.valid.extend(service.config.clone().map(|config| (name.clone(), config)));
                pools.refused.extend(service.problem.clone().map(|problem| (name.clone(), problem)));
            }
        }
        pools
    }
}
