//! What Deployments and StatefulSets have in common. They are read untyped, since only a few fields matter.

use std::time::Duration;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, StatefulSet},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
    core::Selector,
};
use serde::Deserialize;
use serde_json::Value;

const USUAL_GRACE: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    StatefulSet,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
        }
    }
}

#[derive(Clone)]
pub struct Workload {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub replicas: u32,
    pub grace: Duration,
    pub selector: Option<Selector>,
    /// Pods of an older template remain, and the controller chooses which go.
    pub rolling: bool,
    /// That rollout is paused, or has missed its deadline.
    pub stalled: bool,
    /// A StatefulSet's lowest ordinal.
    pub first_ordinal: u32,
    /// A StatefulSet that makes and deletes one pod after another.
    pub ordered: bool,
    /// Why the controller cannot make pods, as when a quota is used up.
    pub refusal: Option<String>,
}

impl Workload {
    pub fn new(kind: Kind, object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok());
        let grace = spec["template"]["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(USUAL_GRACE);
        let condition = |key: &str, value: &str| status["conditions"].as_array()?.iter().find(|it| it[key] == value);
        Self {
            kind,
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            replicas: count(&spec["replicas"]).unwrap_or(1),
            grace: Duration::from_secs(grace),
            selector: LabelSelector::deserialize(&spec["selector"]).ok().and_then(|selector| selector.try_into().ok()),
            rolling: kind == Kind::Deployment
                && count(&status["updatedReplicas"]).unwrap_or(0) < count(&status["replicas"]).unwrap_or(0),
            stalled: spec["paused"] == true || condition("reason", "ProgressDeadlineExceeded").is_some(),
            first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
            ordered: spec["podManagementPolicy"] == "OrderedReady",
            refusal: condition("type", "ReplicaFailure")
                .and_then(|condition| condition["message"].as_str())
                .map(str::to_owned),
        }
    }

    /// Another workload's selector may match the same labels.
    pub fn owns(&self, pod: &Pod) -> bool {
        let replica_set = pod.labels().get("pod-template-hash").map(|hash| format!("{}-{hash}", self.name));
        pod.owner_references().iter().any(|owner| match self.kind {
            Kind::Deployment => owner.kind == "ReplicaSet" && Some(&owner.name) == replica_set.as_ref(),
            Kind::StatefulSet => owner.uid == self.uid,
        })
    }

    /// Whether an HPA's or a ScaledObject's `scaleTargetRef` means this workload.
    pub fn is_target_of(&self, scaler: &DynamicObject) -> bool {
        let target = &scaler.data["spec"]["scaleTargetRef"];
        target["name"] == *self.name && target["kind"].as_str().unwrap_or("Deployment") == self.kind.resource().kind
    }
}
