//! The config file: reading it, and refusing a wrong one before anything is touched.

mod labels;
mod node;
mod problem;
mod reader;
mod settings;
#[cfg(test)]
mod tests;
mod variables;

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Read},
    path::Path,
};

use tidegate_scalers::SourceConfig;

pub(crate) use self::reader::SECRET_KEYS;
use self::{
    node::{Entry, Node},
    problem::Problem,
    reader::Surroundings,
    variables::Variables,
};
pub use self::{
    problem::ConfigError,
    settings::{Alert, AlertFormat, DaemonSettings, Reserve},
};
use crate::{
    InvalidSetting,
    engine::{Amounts, Mode, Policy},
    targets::{self, Role, TargetConfig},
};

const LARGEST_CONFIG: u64 = 16 << 20;
const LONGEST_POOL_NAME: usize = 63;

/// A whole config, checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The daemon's own settings.
    pub daemon: DaemonSettings,
    /// The pools, by name.
    pub pools: BTreeMap<String, PoolConfig>,
}

/// One queue, its workers, and the promise between them.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolConfig {
    /// Where work waits. Several sources are summed. A pool with metrics or schedules may have none.
    pub sources: Vec<SourceConfig>,
    /// What runs the workers.
    pub target: TargetConfig,
    /// How the count is chosen.
    pub policy: Policy,
}

/// As much of a pool as a simulation needs.
#[derive(Clone, Debug)]
pub struct Sketch {
    /// How the count is chosen.
    pub policy: Policy,
    /// Whether it names a queue.
    pub has_source: bool,
}

impl Config {
    /// Reads and checks the file at `path`. In a container there need be none, since labels may say it all.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        if targets::in_container() && !path.exists() { Self::parse("", path) } else { Self::load_again(path) }
    }

    /// Like [`Self::load`], but a file that has gone is an error, not an order to drop its pools.
    pub fn load_again(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_config(path)?, path)
    }

    /// Checks YAML text. `path` is named in errors, and relative paths start from its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        with_document(text, path, &environment, read_whole)
    }

    /// Reads only the daemon's settings, so that asking for its status needs none of the pools' secrets.
    pub fn load_daemon_settings(path: &Path) -> Result<DaemonSettings, ConfigError> {
        with_document(&read_config(path)?, path, &environment, read_daemon_settings)
    }

    /// Reads only the budgets and the pools' policies. Sources and targets may be left out.
    pub fn load_sketches(path: &Path) -> Result<(Amounts, BTreeMap<String, Sketch>), ConfigError> {
        with_document(&read_config(path)?, path, &environment, |root, around| {
            let budgets = root.entry("budgets").map(|entry| around.read(&entry.node)).transpose();
            let budgets = budgets.map_err(|problem| problem.under("budgets"))?.unwrap_or_default();
            let pools = read_pools(root, false, |Entry { node, .. }| {
                Ok(Sketch { policy: read_policy(node, &budgets, around)?, has_source: node.entry("source").is_some() })
            })?;
            Ok((budgets, pools))
        })
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn read_config(path: &Path) -> Result<String, ConfigError> {
    File::open(path).and_then(|file| read_bounded(file, LARGEST_CONFIG)).map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::NotFound => "; name the config with -c FILE or TIDEGATE_CONFIG",
            io::ErrorKind::IsADirectory => "; Docker mounts an empty folder in place of a file that does not exist",
            io::ErrorKind::InvalidData => "; save it as UTF-8",
            _ => "",
        };
        ConfigError::new(path, Problem::new(format!("cannot be read: {error}{advice}")))
    })
}

pub(crate) fn read_bounded(input: impl Read, largest: u64) -> io::Result<String> {
    let mut input = input.take(largest + 1);
    let text = io::read_to_string(&mut input);
    if input.limit() == 0 {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", largest >> 20)));
    }
    text
}

fn with_document<T>(
    text: &str,
    path: &Path,
    variables: Variables<'_>,
    read: impl FnOnce(&Node, Surroundings<'_>) -> Result<T, Problem>,
) -> Result<T, ConfigError> {
    let around = Surroundings { variables: Some(variables), folder: path.parent().unwrap_or(Path::new("")) };
    Node::from_yaml(text).and_then(|root| read(&root, around)).map_err(|problem| ConfigError::new(path, problem))
}

fn read_whole(root: &Node, around: Surroundings<'_>) -> Result<Config, Problem> {
    let daemon = read_daemon_settings(root, around)?;
    let mut claims = Claims::default();
    let labels_may_do = daemon.project.is_some() || targets::in_container();
    let pools = read_pools(root, labels_may_do, |entry| {
        let mut pool = read_pool(&entry.node, &daemon.budgets, around)?;
        if let TargetConfig::Compose(compose) = &mut pool.target {
            compose.project = compose.project.take().or_else(|| daemon.project.clone());
        }
        claims.add(entry, &pool.target)?;
        Ok(pool)
    })?;
    Ok(Config { daemon, pools })
}

fn read_daemon_settings(root: &Node, around: Surroundings<'_>) -> Result<DaemonSettings, Problem> {
    // As in a Compose file, `x-` keys are a place for anchors.
    let own = root.without(|entry| entry.is("pools") || entry.key.starts_with("x-"))?;
    let settings: DaemonSettings = around.read(&own).map_err(|problem| problem.also_valid(&["pools"]))?;
    Ok(DaemonSettings { state_dir: settings.state_dir.map(|path| around.folder.join(path)), ..settings })
}

fn read_pools<T>(
    root: &Node,
    may_be_empty: bool,
    mut read: impl FnMut(&Entry) -> Result<T, Problem>,
) -> Result<BTreeMap<String, T>, Problem> {
    let entries =
        root.entry("pools").map_or(Ok(&[][..]), |pools| pools.node.entries().map_err(|p| p.under("pools")))?;
    if entries.is_empty() && !may_be_empty {
        return Err(Problem::new("no pools: add one under `pools`, with a source, a target and a max")
            .at(root.line_of("pools")));
    }
    let read_named = |entry: &Entry| {
        let pool = check_pool_name(&entry.key).and_then(|()| read(entry));
        Ok((entry.key.clone(), pool.map_err(|problem| problem.at(entry.line).under(&entry.key).under("pools"))?))
    };
    entries.iter().map(read_named).collect()
}

/// A pool's name becomes part of its containers' names.
fn check_pool_name(name: &str) -> Result<(), Problem> {
    let allowed = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if allowed && name.len() <= LONGEST_POOL_NAME {
        return Ok(());
    }
    Err(Problem::new(format!(
        "a pool's name is up to {LONGEST_POOL_NAME} letters, digits, `.`, `_` and `-`, and starts with a letter or digit"
    )))
}

fn read_policy(pool: &Node, budgets: &Amounts, around: Surroundings<'_>) -> Result<Policy, Problem> {
    let own = pool.without(|entry| entry.is("source") || entry.is("target"))?;
    let policy: Policy = around.read(&own).map_err(|problem| problem.also_valid(&["source", "target"]))?;
    policy.validate().map_err(|invalid| locate(pool, invalid))?;
    let uses = pool.entry("uses").map_or(pool, |entry| &entry.node);
    policy.check_budgets(budgets).map_err(|(name, problem)| at_key(uses, name, problem).under("uses"))?;
    Ok(policy)
}

fn read_pool(pool: &Node, budgets: &Amounts, around: Surroundings<'_>) -> Result<PoolConfig, Problem> {
    let policy = read_policy(pool, budgets, around)?;
    let required = |key: &'static str| {
        let node = pool.entry(key).map(|entry| &entry.node).filter(|node| !node.items().is_empty());
        node.ok_or_else(|| <Problem as serde::de::Error>::missing_field(key))
    };
    let mut sources = Vec::new();
    let mut add_source = |node: &Node| {
        let source: SourceConfig = around.read_typed(node)?;
        source.scaler().map_err(|invalid| at_key(node, invalid.key, invalid.problem))?;
        if sources.contains(&source) {
            return Err(Problem::new("this source is listed twice, which would count its messages twice").at(node.line));
        }
        sources.push(source);
        Ok(())
    };
    match required("source") {
        Ok(node) => node.items().iter().try_for_each(&mut add_source).map_err(|problem| problem.under("source"))?,
        Err(_) if policy.forecast.is_some() => return Err(at_key(pool, "forecast", "needs a `source`".into())),
        Err(_) if policy.mode == Mode::Job => return Err(at_key(pool, "mode", "jobs need a `source`".into())),
        Err(_) if policy.needs_no_queue() => {}
        Err(missing) => return Err(missing),
    }
    let read_target = |node: &Node| {
        let target: TargetConfig = around.read_typed(node)?;
        target.validate().map_err(|invalid| locate(node, invalid))?;
        Ok(target)
    };
    let target = read_target(required("target")?).map_err(|problem: Problem| problem.under("target"))?;
    target.can_play(Role::of(&policy)).map_err(|invalid| locate(pool, invalid))?;
    Ok(PoolConfig { sources, target, policy })
}

fn locate(map: &Node, InvalidSetting { key, problem, within }: InvalidSetting) -> Problem {
    match within.and_then(|(list, index)| Some((list, map.entry(list)?.node.items().get(index)?))) {
        Some((list, item)) => at_key(item, key, problem).under(list),
        None => at_key(map, key, problem),
    }
}

fn at_key(map: &Node, key: &str, problem: String) -> Problem {
    Problem::new(problem).at(map.line_of(key)).under(key)
}

/// Which pool scales which workload, and in what scope, since two on one would fight.
#[derive(Default)]
struct Claims(HashMap<String, Vec<(Option<String>, String)>>);

impl Claims {
    fn add(&mut self, pool: &Entry, target: &TargetConfig) -> Result<(), Problem> {
        let Some((kind, name, scope)) = target.workload() else { return Ok(()) };
        let claims = self.0.entry(format!("{kind} {name}")).or_default();
        // A project or a namespace that is left out may turn out to be the one that the other pool names.
        if let Some((_, other)) = claims.iter().find(|(other, _)| other.is_none() || scope.is_none() || *other == scope)
        {
            let problem = format!(
                "the {kind} `{name}` is already scaled by the pool `{other}`; \
                 give one pool a list of sources, or if they are two, tell them apart in each `target`"
            );
            return Err(at_key(&pool.node, "target", problem));
        }
        claims.push((scope, pool.key.clone()));
        Ok(())
    }
}
