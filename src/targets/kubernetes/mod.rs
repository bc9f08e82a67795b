//! A Deployment or a StatefulSet, scaled through its `scale` subresource.

#[cfg(feature = "kubernetes")]
mod cluster;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::InvalidSetting;

/// A Kubernetes workload. Give `deployment` or `statefulset`. It needs the Cargo feature `kubernetes`, which the image has.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KubernetesConfig {
    /// A Deployment's name.
    pub deployment: Option<String>,
    /// A StatefulSet's name.
    pub statefulset: Option<String>,
    /// Default: the pod's own, or that of the kubeconfig's context.
    pub namespace: Option<String>,
    /// The kubeconfig's context. Default: its current one, or in a pod the service account.
    pub context: Option<String>,
}

impl KubernetesConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidSetting> {
        let left_out = "this build has no `kubernetes` target; build it with that Cargo feature";
        InvalidSetting::unless(cfg!(feature = "kubernetes"), "type", left_out)?;
        let one = self.deployment.is_some() != self.statefulset.is_some();
        InvalidSetting::unless(one, "type", "give either `deployment` or `statefulset`")?;
        // They go into a URL's path and a field selector.
        let is_name = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
        };
        [("deployment", &self.deployment), ("statefulset", &self.statefulset), ("namespace", &self.namespace)]
            .into_iter()
            .try_for_each(|(key, name)| {
                InvalidSetting::unless(
                    name.iter().all(is_name),
                    key,
                    "a name has only lower-case letters, digits, `-` and `.`",
                )
            })
    }
}
