//! Which services are workers, and what their commands say about their queues.

use super::{broker::Kind, project::Service};
use crate::adopt::yaml::{comma_separated, text};

const ANY_BROKER: &[Kind] = &[Kind::Redis, Kind::Rabbitmq, Kind::Kafka, Kind::Sqs];
const RQ_SWITCHES: [&str; 8] = ["--with-scheduler", "-s", "--burst", "-b", "--verbose", "-v", "--quiet", "-q"];

pub struct Worker {
    /// As a Redis source names it.
    pub framework: Option<&'static str>,
    pub brokers: &'static [Kind],
    /// Empty where the Compose file names none.
    pub queues: Vec<String>,
    pub default_queue: &'static str,
    pub concurrency: Option<u32>,
    pub caveat: Option<&'static str>,
}

impl Worker {
    /// `None` for a service that does not look like a worker, unless the user says that it is one.
    pub fn of(service: &Service, is_chosen: bool) -> Option<Self> {
        Self::by_command(service)
            .or_else(|| (is_chosen || looks_like_a_worker(service)).then(|| Self::by_environment(service)))
    }

    fn on_redis(framework: &'static str, queues: Vec<String>, concurrency: Option<u32>) -> Self {
        let brokers = &[Kind::Redis];
        Self { framework: Some(framework), brokers, queues, default_queue: "default", concurrency, caveat: None }
    }

    fn by_command(service: &Service) -> Option<Self> {
        let listed = |words, names| Vec::from_iter(options(words, names).flat_map(comma_separated));
        let number = |words, names| options(words, names).last().and_then(|count| count.parse::<u32>().ok());
        // The app may be called `worker` too.
        let runs_tasks = service.has_word("worker") && !service.has_word("beat") && !service.has_word("flower");
        if let Some(words) = service.after("celery").filter(|_| runs_tasks) {
            let has_beat = words.iter().any(|word| word == "-B" || word == "--beat");
            return Some(Self {
                brokers: &[Kind::Redis, Kind::Rabbitmq, Kind::Sqs],
                default_queue: "celery",
                caveat: has_beat
                    .then_some("It runs beat, which each replica would too; move beat to a service of its own."),
                ..Self::on_redis("celery", listed(words, &["-Q", "--queues"]), number(words, &["-c", "--concurrency"]))
            });
        }
        if let Some(words) = service.after("sidekiq") {
            // After the comma comes a weight.
            let queues = options(words, &["-q", "--queue"]).filter_map(|queue| queue.split(',').next());
            return Some(Self::on_redis(
                "sidekiq",
                queues.map(str::to_owned).collect(),
                number(words, &["-c", "--concurrency"]),
            ));
        }
        if let Some(words) = service.after("rqworker").or(service.after("worker").filter(|_| service.has_word("rq"))) {
            let takes_a_value =
                |word: &String| word.starts_with('-') && !word.contains('=') && !RQ_SWITCHES.contains(&&**word);
            let is_queue = |at: &usize| !words[*at].starts_with('-') && !words[..*at].last().is_some_and(takes_a_value);
            return Some(Self::on_redis(
                "rq",
                (0..words.len()).filter(is_queue).map(|at| words[at].clone()).collect(),
                None,
            ));
        }
        if let Some(words) = service.after("dramatiq").or(service.after("rundramatiq")) {
            let queues = words.iter().skip_while(|word| *word != "-Q" && *word != "--queues").skip(1);
            let queues = queues.take_while(|word| !word.starts_with('-')).cloned().collect();
            let threads = number(words, &["-t", "--threads"]).unwrap_or(8);
            let concurrency = number(words, &["-p", "--processes"]).map(|processes| processes.saturating_mul(threads));
            return Some(Self {
                brokers: &[Kind::Redis, Kind::Rabbitmq],
                ..Self::on_redis("dramatiq", queues, concurrency)
            });
        }
        let words = ["queue:work", "queue:listen", "horizon"].iter().find_map(|command| service.after(command))?;
        let named = words.first().map(String::as_str).filter(|word| !word.starts_with('-'));
        let brokers: &[Kind] = match named.or(service.setting(&["QUEUE_CONNECTION"])) {
            Some("database" | "beanstalkd" | "sync") => &[],
            Some("sqs") => &[Kind::Sqs],
            Some("rabbitmq") => &[Kind::Rabbitmq],
            _ => &[Kind::Redis],
        };
        Some(Self { brokers, ..Self::on_redis("laravel", listed(words, &["--queue"]), None) })
    }

    fn by_environment(service: &Service) -> Self {
        let endings = ["QUEUE", "QUEUES", "QUEUE_NAME", "TOPIC", "TOPICS", "TOPIC_NAME", "STREAM", "STREAM_NAME"];
        let in_command = options(&service.words, &["--queue", "--queues", "--topic"]).last();
        let queues = in_command.or(service.setting(&endings)).map(comma_separated).unwrap_or_default();
        let concurrency = service.setting(&["CONCURRENCY"]).and_then(|count| count.parse().ok());
        let clues = service.environment.keys().chain(&service.words).chain([&service.name]).cloned();
        let clues = String::from_iter(clues.chain(text(&service.spec["image"]))).to_lowercase();
        let framework =
            ["celery", "sidekiq", "bullmq", "asynq", "dramatiq"].into_iter().find(|name| clues.contains(name));
        let is_for_redis = matches!(framework, Some("sidekiq" | "bullmq" | "asynq"));
        Self {
            framework,
            brokers: if is_for_redis { &[Kind::Redis] } else { ANY_BROKER },
            default_queue: if framework == Some("celery") { "celery" } else { "default" },
            queues,
            concurrency,
            caveat: None,
        }
    }
}

fn looks_like_a_worker(service: &Service) -> bool {
    let name = service.name.to_lowercase();
    let mut scripts = service.words.iter().filter(|word| !word.starts_with('-') && !word.contains("://"));
    let is_one = |text: &str| ["worker", "consume", "sidekiq"].iter().any(|part| text.contains(part));
    let has_another_job = ["beat", "flower", "gunicorn", "uvicorn", "uwsgi", "scheduler"]
        .iter()
        .any(|job| name.contains(job) || service.has_word(job));
    (is_one(&name) || name == "celery" || scripts.any(|word| is_one(word)))
        && !has_another_job
        && Kind::of_image(service).is_none()
}

/// Each value of an option, written as `-q x`, `-qx`, `--queue x` or `--queue=x`.
pub fn options<'a>(words: &'a [String], names: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(at, word)| {
        names.iter().find_map(|name| match word.strip_prefix(name)? {
            "" => words.get(at + 1).map(String::as_str),
            rest => rest.strip_prefix('=').or(Some(rest).filter(|_| !name.starts_with("--"))),
        })
    })
}
