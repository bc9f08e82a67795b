//! `init`: a first config, and the sidecar's lines, from a Compose project.

mod broker;
mod pool;
mod project;
mod sidecar;
mod variables;
mod worker;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Context;

use self::{
    broker::{Broker, Kind},
    project::Service,
    sidecar::{CONFIG_IN_IMAGE, Sidecar},
    worker::Worker,
};
use super::{Unusable, draft::Draft};
use crate::targets::in_container;

const SIDECAR_FILE: &str = "compose.tidegate.yaml";
const HEADING: &str = "\
Guessed by `tidegate init` from the Compose file. `tidegate check` tries it against the broker.
`tidegate schema --markdown` lists every key.";

#[derive(clap::Args)]
pub struct Options {
    /// The project's folder
    #[arg(default_value = ".", conflicts_with = "files")]
    folder: PathBuf,
    /// A Compose file, as for `docker compose -f`; may be repeated
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A service to scale, in place of those that look like workers; may be repeated
    #[arg(long = "worker", value_name = "SERVICE")]
    workers: Vec<String>,
    /// Print both files, and write nothing
    #[arg(long)]
    print: bool,
}

/// Writes the two files, and returns what to tell the user. `config` is where the config goes, if not in the project.
pub fn run(options: &Options, config: Option<&Path>) -> anyhow::Result<String> {
    let files = if options.files.is_empty() { project::find_files(&options.folder)? } else { options.files.clone() };
    let folder = files[0].parent().unwrap_or(Path::new(""));
    let services = project::load(&files, folder)?;
    let (draft, sidecar) = guess(&services, &options.workers).map_err(|problem| Unusable::file(&files[0], problem))?;

    // The image names its own config in TIDEGATE_CONFIG, and a file written there would go with the container.
    let config = config.filter(|path| !(in_container() && *path == Path::new(CONFIG_IN_IMAGE)));
    let config = config.map_or_else(|| folder.join("tidegate.yaml"), Path::to_owned);
    let whole = std::path::absolute(&config)?;
    let mounted = Path::new(".").join(whole.strip_prefix(std::path::absolute(folder.join("."))?).unwrap_or(&whole));
    let mut outputs = vec![(config, draft.yaml(HEADING))];
    let has_sidecar = services.iter().any(|service| service.name == "tidegate");
    if !has_sidecar {
        outputs.push((folder.join(SIDECAR_FILE), sidecar.yaml(&draft, &mounted.to_string_lossy())));
    }
    if options.print {
        return Ok(Vec::from_iter(outputs.iter().map(|(_, text)| &**text)).join("---\n").trim_end().to_owned());
    }
    write_new(&outputs)?;

    let written = Vec::from_iter(outputs.iter().map(|(path, _)| path.display().to_string())).join(" and ");
    let all = files.iter().chain(outputs.get(1).map(|(path, _)| path));
    let compose = format!("docker compose{}", String::from_iter(all.map(|file| format!(" -f {}", file.display()))));
    let mount = if has_sidecar {
        format!("Mount the config in your `tidegate` service, at {CONFIG_IN_IMAGE}.\n")
    } else {
        String::new()
    };
    Ok(format!(
        "{}\n\nWrote {written}.\n{mount}Read the config, put any variables in .env, then:\n  {compose} up -d\n  {compose} exec tidegate tidegate check",
        draft.report()
    ))
}

fn guess(services: &[Service], chosen: &[String]) -> Result<(Draft, Sidecar), String> {
    let names = Vec::from_iter(services.iter().take(50).map(|service| &*service.name)).join(", ");
    if let Some(missing) = chosen.iter().find(|name| services.iter().all(|service| service.name != **name)) {
        return Err(format!("has no service `{missing}`; it has: {names}"));
    }
    let (mut draft, mut sidecar) = (Draft::default(), Sidecar::default());
    for service in services.iter().filter(|service| chosen.is_empty() || chosen.contains(&service.name)) {
        let Some(worker) = Worker::of(service, !chosen.is_empty()) else { continue };
        let Some(broker) = Broker::of(service, services, worker.brokers) else {
            let problem = "no broker that it can use shows in its environment or among the project's images";
            draft.left_out.push(format!("{}: {problem}", service.name));
            continue;
        };
        draft.add(&service.name, pool::guess(service, &worker, &broker));
        sidecar.serve(service, broker.service);
        sidecar.needs_aws |= broker.kind == Kind::Sqs;
    }
    match (draft.pools.is_empty(), draft.left_out.is_empty()) {
        (true, true) => Err(format!("no service looks like a worker; choose with --worker from: {names}")),
        (true, false) => Err(format!("no pool could be guessed; write the config by hand\n{}", draft.report())),
        (false, _) => Ok((draft, sidecar)),
    }
}

fn write_new(outputs: &[(PathBuf, String)]) -> anyhow::Result<()> {
    if let Some((path, _)) = outputs.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Unusable::file(path, "exists, so nothing was written; --print shows what would be").into());
    }
    outputs.iter().try_for_each(|(path, text)| {
        let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))
    })
}
