//! The Compose file that adds Tidegate to a project.

use std::collections::{BTreeMap, BTreeSet};

use super::project::Service;
use crate::adopt::{
    draft::Draft,
    keys::{escaped, quoted},
};

pub const CONFIG_IN_IMAGE: &str = "/etc/tidegate/tidegate.yaml";
const AWS_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

#[derive(Default)]
pub struct Sidecar {
    workers: BTreeSet<String>,
    networks: BTreeSet<String>,
    pub needs_aws: bool,
}

impl Sidecar {
    pub fn serve(&mut self, worker: &Service, broker: Option<&Service>) {
        // Compose refuses a dependency on a service whose profile is off.
        if worker.spec["profiles"].is_null() {
            self.workers.insert(worker.name.clone());
        }
        let networks = broker.unwrap_or(worker).names("networks");
        self.networks.extend(if networks.is_empty() { vec!["default".to_owned()] } else { networks });
    }

    /// `config` is the config's path as the project's Compose file would write it.
    pub fn yaml(&self, draft: &Draft, config: &str) -> String {
        let list = |names: &BTreeSet<String>| {
            Vec::from_iter(names.iter().map(|name| serde_json::Value::from(&**name).to_string())).join(", ")
        };
        let required =
            |name: &String| (name.clone(), format!("${{{name}:?set it in .env, as the Tidegate config says}}"));
        let mut environment = BTreeMap::from_iter(draft.variables().into_keys().map(required));
        environment.extend(
            AWS_VARIABLES.iter().filter(|_| self.needs_aws).map(|name| (name.to_string(), format!("${{{name}:-}}"))),
        );

        let mut extra = String::new();
        if self.networks.iter().any(|network| network != "default") {
            extra += &format!("    networks: [{}]\n", list(&self.networks));
        }
        if !environment.is_empty() {
            extra += "    environment:\n";
            extra.extend(environment.iter().map(|(name, value)| format!("      {name}: {}\n", quoted(value))));
        }
        let (workers, mount) = (list(&self.workers), quoted(&format!("{}:{CONFIG_IN_IMAGE}:ro", escaped(config))));
        format!(
            "\
# The Tidegate sidecar. Name this file with a further -f, or move its lines into your Compose file.
services:
  tidegate:
    image: ${{TIDEGATE_IMAGE:-tidegate}}
    restart: unless-stopped
    depends_on: [{workers}]   # so that `down` stops it before its workers
{extra}    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - {mount}
      - tidegate-state:/var/lib/tidegate
volumes:
  tidegate-state:
"
        )
    }
}
