//! Turning one container of a service into another true replica of it.

use std::{collections::HashMap, sync::Arc};

use bollard::models::{ContainerCreateBody, EndpointSettings, HostConfig, NetworkingConfig, RestartPolicyNameEnum};

use super::{CLONE, CONFIG_HASH, NUMBER, ONE_OFF, PROJECT, REPLACES, SERVICE};
use crate::targets::{
    Limit,
    containers::{Container, Findings, Recipe, client, is_generated_id},
};

pub struct Template {
    container: Arc<Container>,
    jobs: bool,
}

impl Template {
    pub fn new(container: Arc<Container>, jobs: bool) -> Self {
        Self { container, jobs }
    }

    pub fn container(&self) -> &Arc<Container> {
        &self.container
    }

    pub fn matches(&self, container: &Container) -> bool {
        self.container.label(CONFIG_HASH) == container.label(CONFIG_HASH)
            && self.container.image_id == container.image_id
    }

    pub fn findings(&self) -> Findings {
        let service = self.container.label(SERVICE).unwrap_or_default();
        let mut warnings = Vec::new();
        let restart = self.container.host.restart_policy.as_ref().and_then(|policy| policy.name);
        if self.jobs && matches!(restart, Some(RestartPolicyNameEnum::ALWAYS | RestartPolicyNameEnum::UNLESS_STOPPED)) {
            warnings.push(format!(
                "`{service}` has a `restart` policy, so Docker runs the container that Compose made again and again; remove it"
            ));
        } else if restart == Some(RestartPolicyNameEnum::ALWAYS) {
            warnings.push(format!(
                "`{service}` has `restart: always`, so its stopped container starts whenever Docker does; use `unless-stopped`"
            ));
        }
        if self.container.config.stop_timeout.is_none() && !self.jobs {
            warnings.push(format!(
                "`{service}` has no `stop_grace_period`, so Compose's own `up`, `stop` and `down` kill a job after 10 s; set it above your longest job"
            ));
        }
        Findings {
            limit: self
                .bar_to_replicas()
                .map(|bar| Limit { count: 1, why: format!("the service `{service}` cannot have replicas: {bar}") }),
            start_one_at_a_time: self.host_ports().next().is_some(),
            warnings,
            unsettled: false,
        }
    }

    fn bar_to_replicas(&self) -> Option<String> {
        let static_address = |endpoint: &EndpointSettings| {
            let addresses = endpoint.ipam_config.iter().flat_map(|ipam| [&ipam.ipv4_address, &ipam.ipv6_address]);
            addresses.flatten().any(|address| !address.is_empty())
        };
        if self.name_prefix().is_none() {
            Some("it sets `container_name`; remove that line".into())
        } else if let Some(port) = self.host_ports().find(|port| !port.contains('-')) {
            Some(format!("it publishes the fixed host port {port}; remove it from `ports`, or give a range"))
        } else if self.networks().any(|(_, endpoint)| static_address(endpoint)) {
            Some("it has a static address; remove `ipv4_address` and `ipv6_address`".into())
        } else {
            None
        }
    }

    fn host_ports(&self) -> impl Iterator<Item = &str> {
        let bindings = self.container.host.port_bindings.iter().flat_map(HashMap::values).flatten().flatten();
        bindings.filter_map(|binding| binding.host_port.as_deref()).filter(|port| !["", "0"].contains(port))
    }

    fn networks(&self) -> impl Iterator<Item = (&String, &EndpointSettings)> {
        self.container.network.networks.iter().flatten()
    }

    /// `project-service-`, or with underscores if the template has those. `None` for a name that the user chose.
    fn name_prefix(&self) -> Option<String> {
        let (project, service, number) =
            (self.container.label(PROJECT)?, self.container.label(SERVICE)?, self.container.label(NUMBER)?);
        // Compose 1 drops leading punctuation, and during a deploy a name has an old id in front.
        let project = project.trim_start_matches(['-', '_']);
        let prefixes = ['-', '_'].map(|separator| format!("{project}{separator}{service}{separator}"));
        prefixes.into_iter().find(|prefix| self.container.name.ends_with(&format!("{prefix}{number}")))
    }

    pub fn replica(&self, number: u32) -> Option<Recipe> {
        // A job is a one-off, as from `compose run`, so that `up` neither counts it nor stops it.
        let (kind, one_off) = if self.jobs { ("job", "True") } else { ("", "False") };
        let mut recipe = self.copy(format!("{}{kind}{number}", self.name_prefix()?))?;
        let labels = recipe.body.labels.get_or_insert_default();
        labels.extend([(NUMBER.to_owned(), number.to_string()), (CLONE.to_owned(), "true".to_owned())]);
        labels.insert(ONE_OFF.to_owned(), one_off.to_owned());
        let restart = recipe.body.host_config.as_mut().and_then(|host| host.restart_policy.as_mut());
        match restart.map(|restart| (restart.name, restart)) {
            Some((_, restart)) if self.jobs => *restart = Default::default(),
            // Or every stopped copy would start when Docker does.
            Some((Some(RestartPolicyNameEnum::ALWAYS), restart)) => {
                restart.name = Some(RestartPolicyNameEnum::UNLESS_STOPPED)
            }
            _ => {}
        }
        Some(recipe)
    }

    pub fn copy(&self, name: String) -> Option<Recipe> {
        // The two types are the same document, but for the parts set below.
        let mut body: ContainerCreateBody =
            serde_json::to_value(&self.container.config).and_then(serde_json::from_value).ok()?;
        let mut host = self.container.host.clone();
        // The tag may have moved since Compose made the template.
        body.image = Some(self.container.image_id.clone());
        if body.hostname.as_deref() == Some(self.container.short_id()) || shares_a_host_name(&host) {
            // Podman lists the name among the variables too.
            let variable = body.hostname.take().map(|name| format!("HOSTNAME={name}"));
            body.env.iter_mut().for_each(|env| env.retain(|entry| Some(entry) != variable.as_ref()));
        }
        body.labels.get_or_insert_default().remove(REPLACES);
        renew_anonymous_volumes(&mut host, body.volumes.get_or_insert_default());

        let mut networks: Vec<_> =
            self.networks().map(|(network, old)| (network.clone(), self.endpoint(old, &name))).collect();
        networks.retain(|(network, _)| !["host", "none", "bridge"].contains(&network.as_str()));
        if client::is_podman() {
            restate_for_podman(&mut host, networks.first().map(|(network, _)| network));
        }
        let is_first = |network: &String| {
            let id = self.container.network.networks.as_ref().and_then(|all| all[network].network_id.as_ref());
            host.network_mode.as_ref() == Some(network) || (id.is_some() && host.network_mode.as_ref() == id)
        };
        let first: HashMap<_, _> = networks.extract_if(.., |(network, _)| is_first(network)).collect();
        body.networking_config = Some(NetworkingConfig { endpoints_config: Some(first) });
        body.host_config = Some(host);
        Some(Recipe { name, body, more_networks: networks, pull_first: false, files: None })
    }

    /// Keeps what the user chose, and nothing that the engine gave to the template alone.
    fn endpoint(&self, old: &EndpointSettings, name: &str) -> EndpointSettings {
        let aliases = old.aliases.iter().flatten().filter(|alias| *alias != self.container.short_id());
        let renamed = |alias: &String| if *alias == self.container.name { name.to_owned() } else { alias.clone() };
        EndpointSettings {
            aliases: Some(aliases.map(renamed).collect()),
            ipam_config: old.ipam_config.clone(),
            links: old.links.clone(),
            driver_opts: old.driver_opts.clone(),
            gw_priority: old.gw_priority,
            ..EndpointSettings::default()
        }
    }
}

fn shares_a_host_name(host: &HostConfig) -> bool {
    let shared = |mode: &String| mode == "host" || mode.starts_with("container:");
    [&host.network_mode, &host.uts_mode].into_iter().flatten().any(shared)
}

/// Podman describes these in words that it does not take back.
fn restate_for_podman(host: &mut HostConfig, network: Option<&String>) {
    for name in host.ulimits.iter_mut().flatten().filter_map(|limit| limit.name.as_mut()) {
        *name = name.trim_start_matches("RLIMIT_").to_lowercase();
    }
    if host.nano_cpus.is_some_and(|cpus| cpus > 0) {
        (host.cpu_period, host.cpu_quota) = (None, None);
    }
    // It says `bridge` of any network, and would add the default one.
    if let Some(network) = network.filter(|_| host.network_mode.as_deref() == Some("bridge")) {
        host.network_mode = Some(network.clone());
    }
}

/// When Compose recreates a container it hands the old anonymous volumes on by name. A replica needs its own.
fn renew_anonymous_volumes(host: &mut HostConfig, volumes: &mut Vec<String>) {
    for mount in host.mounts.iter_mut().flatten() {
        mount.source.take_if(|source| is_generated_id(source));
    }
    if let Some(binds) = &mut host.binds {
        let inherited = binds.extract_if(.., |bind| bind.split(':').next().is_some_and(is_generated_id));
        volumes.extend(inherited.filter_map(|bind| bind.split(':').nth(1).map(str::to_owned)));
    }
}
