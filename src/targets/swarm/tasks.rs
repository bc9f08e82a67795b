//! A service's tasks as workers.

use std::time::Duration;

use bollard::models::{Task, TaskState as State};

use crate::{
    engine::{Worker, WorkerState},
    targets::{
        containers::clock,
        hints::Identity,
        orchestrated::{LOST_AFTER, View},
    },
};

pub fn enter(view: &mut View, service: &str, task: Task) {
    let (id, status) = (task.id.unwrap_or_default(), task.status.unwrap_or_default());
    let name = format!("{service}.{}", task.slot.unwrap_or_default());
    let since = |moment: &Option<String>| {
        moment.as_ref().and_then(|text| text.parse().ok()).map_or(Duration::ZERO, clock::since)
    };
    let container = status.container_status.unwrap_or_default();
    let wanted = matches!(task.desired_state, Some(State::READY | State::RUNNING));
    let state = match status.state {
        Some(State::FAILED | State::REJECTED) if task.desired_state != Some(State::REMOVE) => {
            let cause =
                format!("{name} failed: {} (see `docker service ps {service}`)", status.err.unwrap_or_default());
            return view.deaths.push((id, cause));
        }
        Some(State::RUNNING | State::STARTING)
            if !wanted && since(&task.updated_at) < view.terms.grace + LOST_AFTER =>
        {
            WorkerState::Draining
        }
        None
        | Some(State::COMPLETE | State::SHUTDOWN | State::FAILED | State::REJECTED | State::REMOVE | State::ORPHANED) =>
        {
            return;
        }
        _ if !wanted => return,
        // With a health check, a task runs only once that has passed.
        Some(State::RUNNING) => WorkerState::Running,
        Some(State::PENDING) if status.err.is_some() => {
            let warning = format!("tasks of `{service}` cannot be placed: {}", status.err.unwrap_or_default());
            view.warnings.extend((!view.warnings.contains(&warning)).then_some(warning));
            WorkerState::Unplaced
        }
        _ => WorkerState::Starting,
    };
    // Of those that do not run yet, Swarm may take any; of those on no node, it takes all before any other.
    view.terms.first.extend(task.node_id.is_none().then(|| id.clone()));
    let attachments = task.networks_attachments.into_iter().flatten().filter_map(|attachment| attachment.addresses);
    view.identities.push(Identity {
        id: id.clone(),
        addresses: attachments.flatten().filter_map(|address| address.split('/').next()?.parse().ok()).collect(),
        word: container.container_id.unwrap_or_default().chars().take(12).collect(),
        pid: None,
    });
    let has_process = matches!(status.state, Some(State::RUNNING | State::STARTING));
    view.workers.push(Worker::new(id, name, state, has_process.then(|| since(&status.timestamp))));
}
