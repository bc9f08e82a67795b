//! Each of KEDA's triggers that has a counterpart, as a source or a schedule.

use super::parameters::{Parameter, Parameters, missing};
use crate::adopt::{
    address::Address,
    draft::Pool,
    keys::{Keys, Setting, escaped},
    yaml::comma_separated,
};

type Source = Result<Keys, String>;

pub fn source(kind: &str, given: &mut Parameters<'_>) -> Source {
    match kind {
        "kafka" | "apache-kafka" => kafka(given),
        "rabbitmq" => rabbitmq(given),
        "aws-sqs-queue" => sqs(given),
        "redis" | "redis-cluster" | "redis-sentinel" => {
            Ok(redis(given)?.with("list", given.required("listName", "unset")?))
        }
        "redis-streams" | "redis-cluster-streams" | "redis-sentinel-streams" => Ok(redis(given)?
            .with("stream", given.required("stream", "unset")?)
            .with("group", given.required("consumerGroup", "unset").map_err(|_| "a stream needs a `consumerGroup`")?)),
        "postgresql" => postgres(given),
        "metrics-api" => http(given),
        _ => Err("Tidegate has no such source; the `http` source reads any count that is served as JSON".into()),
    }
}

pub fn schedule(given: &mut Parameters<'_>, max: u64) -> Result<Keys, String> {
    let desired: u64 = given.plain("desiredReplicas")?.parse().map_err(|_| "its `desiredReplicas` is not a count")?;
    let window = Keys::default()
        .with("start", given.plain("start")?)
        .with("end", given.plain("end")?)
        .with("timezone", given.plain("timezone")?);
    Pool::accepts("schedules", &window.clone().with("min", "1"))?;
    if desired > max {
        given.note(format!("The `cron` trigger's {desired} replicas are cut to the `max` of {max}, as in KEDA."));
    }
    Ok(window.with("min", Setting::number(desired.min(max))))
}

fn kafka(given: &mut Parameters<'_>) -> Source {
    let topics = match given.take("topic").ok_or("it has no `topic`, and Tidegate must be told which to read")? {
        Parameter::Plain(topics) => Setting::list(&comma_separated(&topics)),
        hidden => Setting::Template(given.template(hidden, "unset")),
    };
    let mut keys = Keys::of_type("kafka")
        .with("brokers", given.required("bootstrapServers", "HOST:9092")?)
        .with("topic", topics)
        .with("group", given.required("consumerGroup", "unset")?)
        .maybe("offset_reset", given.optional("offsetResetPolicy", "latest"));
    let (tls, sasl) = (given.is_on("tls"), given.choice("sasl").unwrap_or_else(|| "none".into()));
    let protocol = match (sasl != "none", tls) {
        (true, true) => Some("sasl_ssl"),
        (true, false) => Some("sasl_plaintext"),
        (false, tls) => tls.then_some("ssl"),
    };
    let mut properties = Keys::default().maybe("security.protocol", protocol);
    let is_msk = given.choice("saslTokenProvider").as_deref() == Some("aws_msk_iam") || sasl == "aws_msk_iam";
    let mechanism = match sasl.as_str() {
        "none" => None,
        "plaintext" => Some("PLAIN"),
        "scram_sha256" => Some("SCRAM-SHA-256"),
        "scram_sha512" => Some("SCRAM-SHA-512"),
        _ if is_msk => {
            let msk = Keys::default().with("region", given.required("awsRegion", "us-east-1")?);
            keys = keys.with("msk_iam", Setting::Map(msk));
            None
        }
        "oauthbearer" => {
            let client_secret = given.required_secret("password")?;
            let oauth = Keys::default()
                .with("token_url", given.required_url("oauthTokenEndpointUri", "https://HOST")?)
                .with("client_id", given.required("username", "unset")?)
                .with("client_secret", client_secret)
                .maybe("scope", given.optional("scopes", "unset"));
            keys = keys.with("oauth", Setting::Map(oauth));
            None
        }
        _ => return Err("Tidegate lacks its kind of `sasl`".into()),
    };
    if let Some(mechanism) = mechanism {
        properties = properties
            .with("sasl.mechanism", mechanism)
            .maybe("sasl.username", given.optional("username", "unset"))
            .maybe("sasl.password", given.secret("password"));
    }
    Ok(keys.maybe("properties", properties.nested()))
}

fn rabbitmq(given: &mut Parameters<'_>) -> Source {
    let host = given.take("host").ok_or_else(|| missing("host"))?;
    let is_http =
        given.choice("protocol").as_deref() == Some("http") || host.value().is_some_and(|url| url.starts_with("http"));
    let keys = Keys::of_type("rabbitmq");
    let keys = match host {
        Parameter::Plain(url) => {
            let address = Address::parse(&url).ok_or("its `host` is not a URL")?;
            let keys = if is_http { over_management(keys, &address) } else { keys.with("url", address.url.as_str()) };
            let password = address.password.map(|_| given.unwritten("password", "the password in the `host`"));
            keys.maybe("username", address.username).maybe("password", password.map(|it| given.concealed(it, "", "")))
        }
        Parameter::Hidden { origin, .. } if is_http => {
            let amqp =
                given.unwritten("amqp_url", &format!("the amqp:// URL that goes with {origin}, for the trigger"));
            keys.with("url", given.concealed(amqp, "", "amqp://HOST"))
        }
        hidden => keys.with("url", given.concealed(hidden, "", "amqp://HOST")),
    };
    let keys = keys
        .maybe("username", given.optional("username", "unset"))
        .maybe("password", given.secret("password"))
        .maybe("vhost", given.optional("vhostName", "unset"));
    let key = if given.is_on("useRegex") { "queue_pattern" } else { "queue" };
    Ok(keys.with(key, given.required("queueName", "unset")?))
}

/// In KEDA's URL the last part of the path is the virtual host.
fn over_management(keys: Keys, address: &Address) -> Keys {
    let url = &address.url;
    let (prefix, vhost) = url.path().rsplit_once('/').unwrap_or_default();
    let scheme = if url.scheme() == "https" { "amqps" } else { "amqp" };
    let amqp = format!("{scheme}://{}/{vhost}", url.host_str().unwrap_or_default());
    let management = address.origin(url.scheme()) + prefix.trim_end_matches('/');
    keys.with("url", amqp.trim_end_matches('/')).with("management_url", management)
}

fn sqs(given: &mut Parameters<'_>) -> Source {
    let url = match given.take("queueURL").ok_or_else(|| missing("queueURL"))? {
        Parameter::Plain(name) if !name.contains("://") => {
            given.unwritten("queue_url", &format!("the whole URL of the queue `{name}`"))
        }
        url => url,
    };
    let credentials = ["awsAccessKeyID", "awsAccessKeyId", "awsSecretAccessKey", "awsSessionToken"];
    // Not `any`, which would leave the later ones untaken.
    if credentials.iter().filter_map(|key| given.take(key)).count() > 0 {
        given.note("Give Tidegate the AWS keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
    }
    let region = given.optional("awsRegion", "us-east-1");
    let endpoint = given.optional("awsEndpoint", "https://HOST");
    let role = given.optional("awsRoleArn", "arn:aws:iam::000000000000:role/unset");
    Ok(Keys::of_type("sqs")
        .with("queue_url", Setting::Template(given.template(url, "https://HOST/000000000000/unset")))
        .maybe("region", region)
        .maybe("endpoint", endpoint)
        .maybe("role_arn", role))
}

fn redis(given: &mut Parameters<'_>) -> Source {
    let mut each = |keys: [&str; 2], placeholder: &str| match keys.iter().find_map(|key| given.take(key)) {
        Some(Parameter::Plain(list)) if list.contains('@') => Err("its address holds a login; KEDA takes host:port"),
        Some(Parameter::Plain(list)) => Ok(comma_separated(&escaped(&list))),
        Some(Parameter::Hidden { variable, origin, value }) => {
            let origin = if keys[0] == "port" { origin } else { format!("{origin} (only the first, if it is a list)") };
            Ok(vec![given.template(Parameter::Hidden { variable, origin, value }, placeholder)])
        }
        None => Ok(Vec::new()),
    };
    let mut addresses = each(["address", "addresses"], "HOST:6379")?;
    if addresses.is_empty() {
        let (hosts, ports) = (each(["host", "hosts"], "HOST")?, each(["port", "ports"], "6379")?);
        addresses = hosts.iter().zip(&ports).map(|(host, port)| format!("{host}:{port}")).collect();
    }
    let (first, others) = addresses.split_first().ok_or_else(|| missing("address"))?;
    // Not `||`: both must be taken, or the second is listed as not carried over.
    let scheme = if given.is_on("enableTLS") | given.is_on("tls") { "rediss" } else { "redis" };
    let database = given.take("databaseIndex").map(|index| format!("/{}", given.template(index, "0")));
    let master = given.optional("sentinelMaster", "unset");
    Ok(Keys::of_type("redis")
        .with("url", Setting::Template(format!("{scheme}://{first}{}", database.unwrap_or_default())))
        .maybe("other_hosts", (!others.is_empty()).then(|| Setting::List(others.to_vec())))
        .maybe("username", given.optional("username", "unset"))
        .maybe("password", given.secret("password"))
        .maybe("sentinel_master", master)
        .maybe("sentinel_username", given.optional("sentinelUsername", "unset"))
        .maybe("sentinel_password", given.secret("sentinelPassword")))
}

fn postgres(given: &mut Parameters<'_>) -> Source {
    let url = match given.take("connection") {
        Some(connection) => {
            if connection.value().is_none_or(|text| !text.contains("://")) {
                given.note("Its `connection` must be given as a postgres:// URL.");
            }
            given.concealed(connection, "connection", "postgres://unset@HOST/unset")
        }
        None => {
            let mut part = |key, placeholder| {
                given.take(key).map(|it| given.template(it, placeholder)).ok_or_else(|| missing(key))
            };
            let (user, host, port) = (part("userName", "unset")?, part("host", "HOST")?, part("port", "5432")?);
            let (database, mode) = (part("dbName", "unset")?, part("sslmode", "require")?);
            Setting::Template(format!("postgres://{user}@{host}:{port}/{database}?sslmode={mode}"))
        }
    };
    given.note("The query must give the number of waiting jobs; take out any division by jobs per replica.");
    let keys = Keys::of_type("postgres").with("url", url).maybe("password", given.secret("password"));
    Ok(keys.with("query", given.required("query", "SELECT NULL")?))
}

fn http(given: &mut Parameters<'_>) -> Source {
    if given.choice("format").is_some_and(|format| format != "json") {
        return Err("Tidegate reads only JSON".into());
    }
    let Some(Parameter::Plain(location)) = given.take("valueLocation") else { return Err(missing("valueLocation")) };
    if location.contains(['#', '*', '?', '@', '|', '\\', '(']) {
        return Err("its `valueLocation` is more than a path of keys".into());
    }
    let pointer = format!("/{}", location.replace('~', "~0").replace('/', "~1").replace('.', "/"));
    let url = given.required_url("url", "http://HOST")?;
    let token = given.take("token").map(|token| given.concealed(token, "token", "unset"));
    Ok(Keys::of_type("http").with("url", url).with("pointer", pointer).maybe("token", token))
}
