//! A set of objects, kept current by a watch.

use std::{collections::BTreeMap, fmt::Debug, pin::pin, sync::Arc};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};

use super::fault;
use crate::targets::TargetError;

/// `None` until the first listing is in.
type Objects<K> = Option<Result<BTreeMap<String, K>, TargetError>>;

/// It ends at its first failure, and when it is dropped.
pub struct Watch<K> {
    objects: watch::Receiver<Objects<K>>,
    _task: JoinSet<()>,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watch<K> {
    /// A kind that the cluster does not have is an empty set.
    pub fn start(api: Api<K>, config: watcher::Config, wake: &Arc<Notify>) -> Self {
        let ((sender, objects), mut task, wake) = (watch::channel(None), JoinSet::new(), wake.clone());
        task.spawn(async move {
            let (mut events, mut listing) = (pin!(watcher::watcher(api, config)), BTreeMap::new());
            let named = |mut object: K| {
                object.managed_fields_mut().clear();
                (object.name_any(), object)
            };
            let change = |change: &mut dyn FnMut(&mut BTreeMap<String, K>)| {
                sender.send_modify(|objects: &mut Objects<K>| objects.iter_mut().flatten().for_each(change));
            };
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listing.clear(),
                    Ok(Event::InitApply(object)) => listing.extend([named(object)]),
                    Ok(Event::InitDone) => drop(sender.send_replace(Some(Ok(std::mem::take(&mut listing))))),
                    Ok(Event::Apply(object)) => change(&mut |objects| objects.extend([named(object.clone())])),
                    Ok(Event::Delete(object)) => change(&mut |objects| drop(objects.remove(&object.name_any()))),
                    // The server has forgotten where the watch was, and the watcher lists again by itself.
                    Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                    Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                        return drop(sender.send_replace(Some(Ok(BTreeMap::new()))));
                    }
                    Err(error) => return drop(sender.send_replace(Some(Err(fault::of_watch(error))))),
                }
                wake.notify_one();
            }
        });
        Self { objects, _task: task }
    }

    pub async fn read<T>(&mut self, read: impl FnOnce(&BTreeMap<String, K>) -> T) -> Result<T, TargetError> {
        let objects = self.objects.wait_for(Option::is_some).await.ok();
        let ended = || Err(TargetError("a watch of the Kubernetes API has ended".into()));
        objects
            .as_ref()
            .and_then(|objects| objects.as_ref())
            .map_or_else(ended, |objects| objects.as_ref().map(read).map_err(Clone::clone))
    }
}
