//! A scaler of your own, run through the library. The queue is a folder, and each file is a job.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use tidegate::{
    daemon::Pool,
    engine::Policy,
    scalers::{ReadError, Reading, Scaler, async_trait},
    targets::{TargetConfig, process::ProcessConfig},
    units::{Rate, Span},
};

/// Workers move each file from `waiting/` to `working/` to `done/`.
struct Spool(PathBuf);

#[async_trait]
impl Scaler for Spool {
    async fn read(&mut self) -> Result<Reading, ReadError> {
        let waiting = self.count("waiting").await?;
        let in_flight = Some(self.count("working").await?);
        Ok(Reading { waiting, in_flight, ..Reading::default() })
    }
}

impl Spool {
    /// A folder that cannot be read is an error, not an empty queue: the pool then keeps its workers.
    async fn count(&self, name: &str) -> Result<u64, ReadError> {
        let folder = self.0.join(name);
        let failed = |error| ReadError::new(format!("cannot read {}: {error}", folder.display()));
        let mut entries = tokio::fs::read_dir(&folder).await.map_err(failed)?;
        let mut count = 0;
        while let Some(entry) = entries.next_entry().await.map_err(failed)? {
            // Workers do not see hidden files, so a job can be written under such a name and then renamed.
            count += u64::from(!entry.file_name().as_encoded_bytes().starts_with(b"."));
        }
        Ok(count)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let spool = std::env::args().nth(1).context("usage: custom-scaler SPOOL_FOLDER")?;
    let scaler = Spool(PathBuf::from(&spool));
    for name in ["waiting", "working", "done"] {
        std::fs::create_dir_all(scaler.0.join(name)).with_context(|| format!("cannot make folders in {spool}"))?;
    }

    let policy = Policy {
        latency: Span(Duration::from_secs(4)),
        throughput: Some(Rate(2.0)),
        cooldown: Some(Span(Duration::from_secs(3))),
        ..Policy::up_to(6)
    };
    let workers = TargetConfig::Process(ProcessConfig {
        command: ["sh", "-c", include_str!("worker.sh")].map(String::from).into(),
        env: [("SPOOL".into(), spool.into())].into(),
    });
    let pool = Pool::with_scaler("spool", &policy, Box::new(scaler), &workers);

    let mut status = pool.status();
    tokio::spawn(async move {
        let mut shown = None;
        while let Ok(now) = status.wait_for(|now| now.workers != shown).await {
            shown = now.workers;
            if let Some(workers) = shown {
                println!("workers: {workers} ({})", now.reasons.join("; "));
            }
        }
    });
    pool.run(async { _ = tokio::signal::ctrl_c().await }).await;
    Ok(())
}
