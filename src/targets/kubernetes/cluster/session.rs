//! One connection's watches of a workload, its pods, and whatever else might drive it.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    authorization::v1::SelfSubjectAccessReview, autoscaling::v2::HorizontalPodAutoscaler, core::v1::Pod,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, KubeconfigError},
    runtime::watcher,
};
use serde_json::json;
use tokio::sync::Notify;

use super::{
    KubernetesConfig, fault, pods,
    watch::Watch,
    workload::{Kind, Workload},
};
use crate::targets::{TargetError, orchestrated::View};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Below any cost that a user would set, and unusual enough to be known as Tidegate's.
const GO_FIRST: &str = "-2147483647";
/// The controller learns of a cost and of the count by separate watches.
const COST_TRAVELS: Duration = Duration::from_millis(200);
const PATCHES_AT_ONCE: usize = 16;

pub struct Session {
    kind: Kind,
    name: String,
    namespace: String,
    client: Client,
    wake: Arc<Notify>,
    workloads: Watch<DynamicObject>,
    /// HPAs and ScaledObjects, with the name of their kind.
    rivals: [(&'static str, Watch<DynamicObject>); 2],
    /// With the workload that they are of, since another of the same name may select others.
    pods: Option<(String, Watch<Pod>)>,
    generation: i64,
    /// The count that was set, while the watch still shows the generation before it.
    unconfirmed: Option<(i64, u32)>,
}

impl Session {
    pub async fn open(config: &KubernetesConfig, wake: &Arc<Notify>) -> Result<Self, TargetError> {
        let (client, (kind, name)) = (connect(config.context.clone()).await?, config.workload());
        let namespace = config.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let watch = |resource: ApiResource, config| {
            Watch::start(Api::namespaced_with(client.clone(), &namespace, &resource), config, wake)
        };
        let scaled_objects = ApiResource::from_gvk(&GroupVersionKind::gvk("keda.sh", "v1alpha1", "ScaledObject"));
        let session = Self {
            workloads: watch(kind.resource(), watcher::Config::default().fields(&format!("metadata.name={name}"))),
            rivals: [
                ("KEDA's ScaledObject", watch(scaled_objects, watcher::Config::default())),
                (
                    "the HorizontalPodAutoscaler",
                    watch(ApiResource::erase::<HorizontalPodAutoscaler>(&()), watcher::Config::default()),
                ),
            ],
            kind,
            name: name.to_owned(),
            namespace,
            client,
            wake: wake.clone(),
            pods: None,
            generation: 0,
            unconfirmed: None,
        };
        let plural = kind.resource().plural;
        let rights = [
            ("watch", "apps", plural.as_str(), "", name),
            ("patch", "apps", &plural, "scale", name),
            ("watch", "autoscaling", "horizontalpodautoscalers", "", ""),
            ("watch", "keda.sh", "scaledobjects", "", ""),
            ("watch", "", "pods", "", ""),
            ("patch", "", "pods", "", ""),
        ];
        // A StatefulSet's pods go in order, so they are not marked.
        for right in &rights[..rights.len() - usize::from(kind == Kind::StatefulSet)] {
            session.require(*right).await?;
        }
        Ok(session)
    }

    /// Asked beforehand, so that `check` finds a right that would be missed only in the night.
    async fn require(
        &self,
        (verb, group, resource, subresource, name): (&str, &str, &str, &str, &str),
    ) -> Result<(), TargetError> {
        let namespace = &self.namespace;
        let asked = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name,
        }}});
        let review: SelfSubjectAccessReview = serde_json::from_value(asked).map_err(kube::Error::SerdeError)?;
        let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        let what =
            [resource, subresource, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        let refusal =
            || TargetError(format!("a right is missing: to {verb} {what} in `{namespace}`; add it to the Role"));
        answer.status.filter(|status| status.allowed).map(drop).ok_or_else(refusal)
    }

    /// The outer error is the connection's. The inner one is the workload's, and a watch will tell when it is mended.
    pub async fn view(&mut self) -> Result<Result<View, TargetError>, TargetError> {
        let (kind, name, namespace) = (self.kind, &self.name, &self.namespace);
        let Some(mut workload) =
            self.workloads.read(|all| all.get(name).map(|object| Workload::new(kind, object))).await?
        else {
            return Ok(Err(TargetError(format!("there is no {kind:?} `{name}` in the namespace `{namespace}`"))));
        };
        for (what, rivals) in &mut self.rivals {
            if let Some(rival) =
                rivals.read(|all| all.values().find(|it| workload.is_target_of(it)).map(|it| it.name_any())).await?
            {
                return Ok(Err(TargetError(format!(
                    "{what} `{rival}` drives `{name}` already; delete it, or this pool"
                ))));
            }
        }
        self.generation = workload.generation;
        self.unconfirmed.take_if(|(generation, _)| *generation != workload.generation);
        workload.replicas = self.unconfirmed.map_or(workload.replicas, |(_, replicas)| replicas);

        self.pods.take_if(|(uid, _)| *uid != workload.uid);
        let (_, pods) = self.pods.get_or_insert_with(|| {
            let selected = watcher::Config::default().labels_from(&workload.selector.clone().unwrap_or_default());
            (workload.uid.clone(), Watch::start(Api::namespaced(self.client.clone(), namespace), selected, &self.wake))
        });
        Ok(Ok(pods.read(|all| pods::view(&workload, all.values())).await?))
    }

    pub async fn scale(&mut self, replicas: u32, leaving: &[String]) -> Result<(), TargetError> {
        if self.kind == Kind::Deployment && !leaving.is_empty() {
            self.mark(leaving).await?;
        }
        let workloads: Api<DynamicObject> =
            Api::namespaced_with(self.client.clone(), &self.namespace, &self.kind.resource());
        let count = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        workloads.patch_scale(&self.name, &PatchParams::default(), &count).await?;
        self.unconfirmed = Some((self.generation, replicas));
        Ok(())
    }

    /// Gives the lowest deletion cost to the pods that are `leaving`, and takes it from any that had it and stayed.
    async fn mark(&mut self, leaving: &[String]) -> Result<(), TargetError> {
        let Some((_, pods)) = &mut self.pods else { return Ok(()) };
        let wrong = |(name, pod): (&String, &Pod)| {
            let (marked, leaves) =
                (pod.annotations().get(DELETION_COST).is_some_and(|cost| cost == GO_FIRST), leaving.contains(name));
            (marked != leaves && pod.metadata.deletion_timestamp.is_none())
                .then(|| (name.clone(), leaves.then_some(GO_FIRST)))
        };
        let costs: Vec<_> = pods.read(|all| all.iter().filter_map(wrong).collect()).await?;
        let api = &Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        let patches = costs.into_iter().map(|(name, cost)| async move {
            let annotation = Patch::Merge(json!({"metadata": {"annotations": {DELETION_COST: cost}}}));
            api.patch_metadata(&name, &PatchParams::default(), &annotation).await.map(drop)
        });
        stream::iter(Vec::from_iter(patches)).buffer_unordered(PATCHES_AT_ONCE).try_collect::<()>().await?;
        tokio::time::sleep(COST_TRAVELS).await;
        Ok(())
    }
}

/// The kubeconfig is read for each session, so a renewed token is picked up.
async fn connect(context: Option<String>) -> Result<Client, TargetError> {
    let named = context.is_some();
    let config = match Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await {
        Err(error @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..))) if !named => {
            Config::incluster().map_err(|_| error)
        }
        other => other,
    };
    Ok(Client::try_from(config.map_err(|error| fault::of_config(&error))?)?)
}
