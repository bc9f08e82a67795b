//! Which broker a worker talks to, and how to reach it.

use std::fmt;

use super::{project::Service, variables::interpolate};
use crate::adopt::{
    address::Address,
    draft::{Pool, variable_name},
    keys::{Keys, Setting},
    yaml::{comma_separated, text},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Redis,
    Rabbitmq,
    Kafka,
    Sqs,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::Rabbitmq => "rabbitmq",
            Self::Kafka => "kafka",
            Self::Sqs => "sqs",
        }
    }

    pub fn of_image(service: &Service) -> Option<Self> {
        let image = interpolate(&text(&service.spec["image"])?, &Default::default());
        match image.split('@').next()?.rsplit('/').next()?.split(':').next()? {
            "redis" | "redis-stack" | "redis-stack-server" | "valkey" | "keydb" | "dragonfly" => Some(Self::Redis),
            "rabbitmq" => Some(Self::Rabbitmq),
            "kafka" | "kafka-native" | "cp-kafka" | "cp-server" | "confluent-local" | "redpanda" => Some(Self::Kafka),
            "localstack" | "elasticmq" | "elasticmq-native" | "moto" => Some(Self::Sqs),
            _ => None,
        }
    }

    fn url_on(self, service: &Service) -> String {
        let emulator_port = match text(&service.spec["image"]).unwrap_or_default() {
            image if image.contains("elasticmq") => 9324,
            image if image.contains("moto") => 5000,
            _ => 4566,
        };
        match self {
            Self::Redis => format!("redis://{}:6379", service.name),
            Self::Rabbitmq => format!("amqp://{}:5672", service.name),
            Self::Kafka => format!("kafka://{}:9092", service.name),
            Self::Sqs => format!("http://{}:{emulator_port}", service.name),
        }
    }
}

/// What a guess rests on.
#[derive(PartialEq)]
pub enum Evidence {
    Command,
    Variable(String),
    ImageOf(String),
}

impl Evidence {
    fn variable(&self) -> String {
        match self {
            Self::Variable(name) => name.to_uppercase(),
            Self::Command | Self::ImageOf(_) => String::new(),
        }
    }

    /// Whether it is a variable with one of `words` in its name.
    fn says(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.variable().contains(word))
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command => f.write_str("its command"),
            Self::Variable(name) => f.write_str(name),
            Self::ImageOf(service) => write!(f, "the image of `{service}`"),
        }
    }
}

pub struct Broker<'a> {
    pub kind: Kind,
    /// Its service, if it runs in the project.
    pub service: Option<&'a Service>,
    pub evidence: Evidence,
    address: Address,
    bootstrap: Vec<String>,
}

impl<'a> Broker<'a> {
    /// The worker's own settings are believed first, then the project's images.
    pub fn of(worker: &Service, services: &'a [Service], possible: &[Kind]) -> Option<Self> {
        let in_command = worker.words.iter().map(|word| {
            let option = word.strip_prefix("--").and_then(|option| option.split_once('='));
            (Evidence::Command, option.map_or(word.as_str(), |(_, value)| value))
        });
        let in_environment =
            worker.environment.iter().map(|(name, value)| (Evidence::Variable(name.clone()), value.as_str()));
        let named = in_command.chain(in_environment).filter_map(|(place, value)| Self::named(place, value, services));
        match named.filter(|broker| possible.contains(&broker.kind)).min_by_key(Self::doubt) {
            Some(broker) if !broker.serves_something_else() => Some(broker),
            doubtful => Self::by_image(worker, services, possible).or(doubtful),
        }
    }

    fn by_image(worker: &Service, services: &'a [Service], possible: &[Kind]) -> Option<Self> {
        let brokers = services.iter().filter_map(|service| Some((Kind::of_image(service)?, service)));
        let doubt = |(kind, service): &(Kind, &Service)| {
            let is_mentioned = worker.environment.values().any(|value| *value == service.name);
            // Beside another broker, Redis is more often the cache.
            (!is_mentioned, !worker.names("depends_on").contains(&service.name), *kind == Kind::Redis)
        };
        let (kind, service) = brokers.filter(|(kind, _)| possible.contains(kind)).min_by_key(doubt)?;
        let address = Address::parse(&kind.url_on(service))?;
        let bootstrap = vec![address.url.authority().into()];
        Some(Self {
            kind,
            service: Some(service),
            evidence: Evidence::ImageOf(service.name.clone()),
            address,
            bootstrap,
        })
    }

    fn named(evidence: Evidence, value: &str, services: &'a [Service]) -> Option<Self> {
        let on_host = |host: &str| {
            services.iter().find(|s| s.name == host || s.spec["container_name"] == host || s.spec["hostname"] == host)
        };
        let url = match value.contains("://") {
            true => value.split(';').next()?.to_owned(),
            false if evidence.variable().ends_with("REDIS_HOST") => format!("redis://{value}"),
            false if evidence.variable().ends_with("RABBITMQ_HOST") => format!("amqp://{value}"),
            false if evidence.says(&["BOOTSTRAP", "BROKER"]) && value.contains(':') => {
                format!("kafka://{}", value.split(',').next()?)
            }
            false => return None,
        };
        let address = Address::parse(&url)?;
        let service = on_host(address.url.host_str()?);
        let kind = match address.url.scheme() {
            "redis" | "rediss" | "valkey" | "valkeys" => Kind::Redis,
            "amqp" | "amqps" | "pyamqp" => Kind::Rabbitmq,
            "kafka" | "plaintext" if address.password.is_none() && address.url.port().is_some() => Kind::Kafka,
            "http" | "https" if evidence.says(&["SQS", "QUEUE_URL"]) || address.url.host_str()?.starts_with("sqs.") => {
                Kind::Sqs
            }
            "http" if service.and_then(Kind::of_image) == Some(Kind::Sqs) => Kind::Sqs,
            _ => return None,
        };
        let bootstrap =
            if value.contains(['@', '/']) { vec![address.url.authority().into()] } else { comma_separated(value) };
        Some(Self { kind, service, evidence, address, bootstrap })
    }

    /// Whether the worker's settings name this broker, and hide no other behind a variable that is not set.
    pub fn is_sure(&self, worker: &Service) -> bool {
        let hides_one =
            worker.environment.iter().any(|(name, value)| name.contains("BROKER_URL") && value.starts_with('$'));
        !matches!(self.evidence, Evidence::ImageOf(_)) && !self.serves_something_else() && !hides_one
    }

    fn serves_something_else(&self) -> bool {
        self.evidence.says(&["RESULT", "BACKEND", "CACHE", "SESSION"])
    }

    /// The gravest reason comes first.
    fn doubt(&self) -> impl Ord + use<> {
        let names_a_queue = self.queue_url().is_some();
        let is_for_jobs = self.evidence.says(&["BROKER", "QUEUE"]);
        let is_for_failures = self.evidence.says(&["DLQ", "DEAD"]);
        (
            self.evidence != Evidence::Command,
            self.serves_something_else(),
            is_for_failures,
            !names_a_queue,
            !is_for_jobs,
            self.kind == Kind::Redis,
        )
    }

    /// For SQS, an address may name the queue too.
    pub fn queue_url(&self) -> Option<&str> {
        (self.kind == Kind::Sqs && self.address.url.path().matches('/').count() >= 2).then(|| self.address.url.as_str())
    }

    pub fn queue_url_of(&self, queue: &str) -> String {
        let account = if self.address.url.port() == Some(5000) { "123456789012" } else { "000000000000" };
        format!("{}/{account}/{queue}", self.address.origin(self.address.url.scheme()))
    }

    /// The keys of a source that say where the broker is and how to log in.
    pub fn connection(&self, worker: &Service, pool: &mut Pool) -> Keys {
        let keys = Keys::of_type(self.kind.name());
        let url = self.address.url.as_str();
        if self.address.had_query {
            pool.notes.push("The options in the broker's URL were left out, since they may hold a secret.".into());
        }
        let keys = match self.kind {
            Kind::Redis => keys.with("url", url),
            // Celery writes the default virtual host as `//`.
            Kind::Rabbitmq => keys.with("url", url.trim_start_matches("py").trim_end_matches('/')),
            Kind::Kafka => return keys.with("brokers", Setting::list(&self.bootstrap)),
            Kind::Sqs => return keys.maybe("region", worker.setting(&["AWS_REGION", "AWS_DEFAULT_REGION"])),
        };
        let of_server = |endings| self.service?.setting(endings);
        let username = self.address.username.as_deref().or_else(|| of_server(&["RABBITMQ_DEFAULT_USER"]));
        let username = username.map(|name| self.reference(name, "user name", pool).unwrap_or_else(|| name.into()));
        let password = self.password().map(|password| {
            let own = variable_name(&[self.address.url.host_str().unwrap_or_default(), "password"]);
            self.reference(&password, "password", pool).unwrap_or_else(|| self.variable(&own, "password", pool))
        });
        keys.maybe("username", username).maybe("password", password)
    }

    fn password(&self) -> Option<String> {
        let of_server = || {
            let server = self.service?;
            let variable =
                ["RABBITMQ_DEFAULT_PASS", "REDIS_PASSWORD"].iter().find_map(|name| server.environment.get(*name));
            server.after("--requirepass").and_then(<[_]>::first).or(variable).cloned()
        };
        self.address.password.clone().or_else(of_server).filter(|password| !password.is_empty())
    }

    /// The project's own variable, where `text` is nothing but a reference to one.
    fn reference(&self, text: &str, what: &str, pool: &mut Pool) -> Option<Setting> {
        let name = text.strip_prefix("${")?.strip_suffix('}')?;
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| self.variable(name, what, pool))
    }

    fn variable(&self, name: &str, what: &str, pool: &mut Pool) -> Setting {
        pool.variables.insert(name.into(), format!("the {what} for {}", self.address.url.authority()));
        Setting::variable(name, "")
    }
}
