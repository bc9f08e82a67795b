//! A workload's pods as workers.

use std::{collections::HashMap, time::Duration};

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
    },
};

/// What a container waits for in the ordinary course of a start.
const USUAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];
const SLOW_TO_BE_READY: Duration = Duration::from_secs(300);

pub fn view<'a>(workload: &Workload, pods: impl Iterator<Item = &'a Pod>) -> View {
    let shortfall = match workload.kind {
        Kind::Deployment => "see `kubectl describe deployment`",
        Kind::StatefulSet => "a StatefulSet makes one pod after another unless its `podManagementPolicy` is `Parallel`",
    };
    let mut view = View {
        claim: format!("kubernetes {}", workload.uid),
        replicas: workload.replicas,
        terms: Terms { grace: workload.grace, ..Terms::default() },
        shortfall: workload.refusal.clone().unwrap_or_else(|| shortfall.into()),
        ..View::default()
    };
    pods.filter(|pod| workload.owns(pod)).for_each(|pod| enter(&mut view, pod));
    match workload.kind {
        // The controller shares a change among the old pods and the new, so it could take any.
        Kind::Deployment if workload.rolling => {
            let stalled =
                format!("the rollout of `{}` is paused or stuck; see `kubectl rollout status`", workload.name);
            view.warnings.extend(workload.stalled.then_some(stalled));
        }
        Kind::Deployment => order_by_readiness(&mut view),
        Kind::StatefulSet => order_by_ordinal(&mut view, workload),
    }
    view
}

/// Whatever their deletion cost, pods that are pending go first, and then those that are not ready.
fn order_by_readiness(view: &mut View) {
    let unready =
        |worker: &&Worker| matches!(worker.state, WorkerState::Unplaced | WorkerState::Stalled | WorkerState::Starting);
    let mut first = Vec::from_iter(view.workers.iter().filter(unready));
    first.sort_by_key(|worker| worker.age);
    (view.terms.first, view.terms.then) = (first.into_iter().map(|worker| worker.id.clone()).collect(), Pick::Ours);
}

/// The highest ordinal goes first, even while a lower one is missing.
fn order_by_ordinal(view: &mut View, workload: &Workload) {
    let active = view.workers.iter_mut().filter(|worker| worker.state != WorkerState::Draining);
    let mut by_name = HashMap::<String, &mut Worker>::from_iter(active.map(|worker| (worker.id.clone(), worker)));
    for ordinal in (workload.first_ordinal..workload.first_ordinal.saturating_add(workload.replicas)).rev() {
        let name = format!("{}-{ordinal}", workload.name);
        let id = by_name.remove(&name).map_or_else(|| format!("({name})"), |worker| worker.id.clone());
        view.missing.extend((id != name).then(|| id.clone()));
        view.terms.first.push(id);
    }
    by_name.into_values().for_each(|surplus| surplus.state = WorkerState::Draining);
    view.terms.then = Pick::Nobody;
    if workload.ordered {
        // A pod is signalled only once the one above has gone and those below are ready, and could be in a job by then.
        let ready = |worker: &Worker| matches!(worker.state, WorkerState::Running | WorkerState::Healthy);
        let never_ran = |id: &&String| view.workers.iter().all(|worker| worker.id != **id || worker.age.is_none());
        let free = view.terms.first.iter().take_while(never_ran).count();
        let (top, lower_missing) = (view.terms.first.first(), view.missing.len() > free);
        let settled = !lower_missing && view.workers.iter().all(|worker| ready(worker) || Some(&worker.id) == top);
        view.terms.first.truncate(free.max(settled.into()));
    }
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
            let state =
                if status.phase.as_deref() == Some("Pending") { WorkerState::Unplaced } else { WorkerState::Stalled };
            (state, Some(format!("pods do not start: {why} (see `kubectl describe pods`)")))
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
    let age = running.map(since).min();
    if state == WorkerState::Starting && age > Some(SLOW_TO_BE_READY) {
        view.warnings.push(format!("{name} has run for over 5 minutes and is not ready; see its readiness probe"));
    }
    view.workers.push(Worker::new(&name, &name, state, age));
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
    Duration::from_millis((jiff::Timestamp::now().as_millisecond() - moment.0.as_millisecond()).try_into().unwrap_or(0))
}
