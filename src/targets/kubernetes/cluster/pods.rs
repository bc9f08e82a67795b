//! A workload's pods as workers.

use std::{cmp::Reverse, time::Duration};

use k8s_openapi::{
    api::core::v1::{ContainerStatus, Pod, PodStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;

use super::workload::{Kind, Workload};
use crate::{
    engine::{Pick, Terms, Worker, WorkerState},
    targets::{
        hints::Identity,
        orchestrated::{LOST_AFTER, View},
        time_since,
    },
};

/// What a container waits for in the ordinary course of a start.
const USUAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub fn view<'a>(workload: &Workload, pods: impl Iterator<Item = &'a Pod>) -> View {
    let shortfall = match workload.kind {
        Kind::Deployment => "see `kubectl describe deployment`",
        Kind::StatefulSet => "a StatefulSet makes one pod after another unless its `podManagementPolicy` is `Parallel`",
    };
    let mut view = View {
        claim: format!("kubernetes {}", workload.uid),
        replicas: workload.replicas,
        terms: Terms {
            grace: workload.grace,
            first: Vec::new(),
            then: if workload.rolling { Pick::Nobody } else { Pick::Ours },
        },
        shortfall: workload.refusal.clone().unwrap_or_else(|| shortfall.into()),
        ..View::default()
    };
    pods.filter(|pod| workload.owns(pod)).for_each(|pod| enter(&mut view, pod));

    let mut first = Vec::from_iter(view.workers.iter().filter(|worker| worker.state != WorkerState::Draining));
    match workload.kind {
        // Whatever their deletion cost, pods on no node go first, then other pending ones, then those that are not ready.
        Kind::Deployment => {
            first.retain(|worker| !matches!(worker.state, WorkerState::Running | WorkerState::Healthy));
            first.sort_by_key(|worker| (worker.state != WorkerState::Unplaced, worker.age));
        }
        Kind::StatefulSet => first.sort_by_key(|worker| Reverse((worker.id.len(), &worker.id))),
    }
    view.terms.first = first.into_iter().map(|worker| worker.id.clone()).collect();
    view
}

fn enter(view: &mut View, pod: &Pod) {
    let (name, unknown) = (pod.name_any(), PodStatus::default());
    let (status, spec) = (pod.status.as_ref().unwrap_or(&unknown), pod.spec.as_ref());
    let containers = status.container_statuses.as_deref().unwrap_or_default();
    let leaving = pod.metadata.deletion_timestamp.as_ref();
    view.deaths.extend(containers.iter().filter(|_| leaving.is_none()).filter_map(|container| death(pod, container)));
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
        || leaving.is_some_and(|kill| since(kill) > LOST_AFTER)
    {
        return;
    }

    let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
    let unplaced = condition("PodScheduled").filter(|condition| condition.status == "False");
    let waits = containers.iter().filter_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
    let stalled = waits.into_iter().find(|reason| !USUAL_WAITS.contains(reason));
    let probed = spec.is_some_and(|spec| spec.containers.iter().any(|container| container.readiness_probe.is_some()));
    let (state, warning) = match (unplaced, stalled) {
        _ if leaving.is_some() => (WorkerState::Draining, None),
        (Some(why), _) => (
            WorkerState::Unplaced,
            Some(format!("pods cannot be placed: {}", why.message.as_deref().unwrap_or_default())),
        ),
        (_, Some(why)) => {
            (WorkerState::Stalled, Some(format!("pods do not start: {why} (see `kubectl describe pods`)")))
        }
        _ if condition("Ready").is_none_or(|ready| ready.status != "True") => (WorkerState::Starting, None),
        _ => (if probed { WorkerState::Healthy } else { WorkerState::Running }, None),
    };
    view.warnings.extend(warning.filter(|warning| !view.warnings.contains(warning)));

    let own_address = status.pod_ip.as_ref().filter(|_| spec.is_none_or(|spec| spec.host_network != Some(true)));
    let addresses = own_address.and_then(|address| address.parse().ok()).into_iter().collect();
    view.identities.push(Identity { id: name.clone(), addresses, word: name.clone(), pid: None });
    let running =
        containers.iter().filter_map(|container| container.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    view.workers.push(Worker::new(&name, &name, state, running.map(since).min()));
}

/// A container that exits with 0 is recycling itself.
fn death(pod: &Pod, container: &ContainerStatus) -> Option<(String, String)> {
    let ended =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())?;
    let (name, reason) = (pod.name_any(), ended.reason.as_deref().unwrap_or("Error"));
    let cause = format!("{name} exited with code {} ({reason}; see `kubectl logs --previous {name}`)", ended.exit_code);
    (ended.exit_code != 0).then(|| (format!("{name} {} {:?}", container.name, ended.finished_at), cause))
}

fn since(moment: &Time) -> Duration {
    time_since(jiff::Timestamp::from_second(moment.0.as_second()).unwrap_or_default())
}
