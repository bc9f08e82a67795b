//! Measures the release binary against real servers and real containers. `benches/run [PART]...` prepares and runs it.

mod engine;
mod footprint;
mod policies;
mod sizes;
mod support;
mod waking;

#[tokio::main]
async fn main() {
    let parts: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|name| name == part);
    println!("| Measure | Tidegate | Floor | Target | Met |\n|---|---|---|---|---|");
    if wanted("wake") {
        waking::to_start_request().await;
    }
    if wanted("start") {
        waking::to_job_in_hand().await;
        waking::to_a_fleet().await;
    }
    if wanted("policies") {
        policies::jobs().await;
        policies::crowded_budget().await;
    }
    if wanted("clusters") {
        policies::swarm().await;
        policies::kubernetes().await;
    }
    if wanted("idle") {
        footprint::idle(1).await;
        footprint::idle(1000).await;
        footprint::image();
    }
    if wanted("active") {
        footprint::active().await;
    }
    if wanted("large") {
        sizes::containers().await;
        sizes::partitions().await;
        sizes::delayed_jobs().await;
    }
    if wanted("commands") {
        footprint::commands(1).await;
        footprint::commands(1000).await;
    }
}
