use serde_json::{Value, json};
use testkit::{Queue, eventually, eventually_eq};
use tidegate_scalers::{Consumer, Reading, Scaler, SourceConfig};

/// A password that must never show in an error.
pub const SECRET: &str = "hunter2-s3cret";

/// Does what the config loader does: `type` names the variant, and one value stands for a list.
pub fn config(mut source: Value) -> SourceConfig {
    let keys = source.as_object_mut().expect("a mapping");
    keys.retain(|_, value| !value.is_null());
    let kind = keys.remove("type").expect("a type");
    for key in ["brokers", "topic"] {
        if let Some(value) = keys.get_mut(key).filter(|value| value.is_string()) {
            *value = json!([value]);
        }
    }
    serde_json::from_value(json!({ kind.as_str().expect("a name"): source })).expect("known keys")
}

/// `source` with some keys replaced. A null removes one.
pub fn with(mut source: Value, changes: Value) -> Value {
    source.as_object_mut().expect("a mapping").extend(changes.as_object().expect("a mapping").clone());
    source
}

/// Publishes jobs that no worker will run.
pub async fn fill(queue: &Queue, count: u32) {
    queue.publish(count, Default::default()).await;
}

pub fn assert_mentions(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in {text:?}");
    assert!(!text.contains(SECRET), "the secret is in {text:?}");
}

/// A scaler, with the ways in which tests ask it.
pub struct Reader(pub Box<dyn Scaler>);

impl Reader {
    pub fn new(source: Value) -> Self {
        Self(config(source).scaler().expect("a valid source"))
    }

    pub async fn read(&mut self) -> Reading {
        self.0.read().await.expect("a reading")
    }

    pub async fn error(&mut self) -> String {
        self.0.read().await.expect_err("an error").to_string()
    }

    /// Reads until `part` of the reading is `expected`, for counts that trail the truth.
    pub async fn settles<T: PartialEq + std::fmt::Debug>(&mut self, part: impl Fn(Reading) -> T, expected: T) {
        eventually_eq("the reading", Ok(expected), async || self.0.read().await.map(&part)).await;
    }

    /// Asks for the consumers until there are some and `holds` is true of them.
    pub async fn consumers_until(&mut self, what: &str, holds: impl Fn(&[Consumer]) -> bool) -> Vec<Consumer> {
        eventually(what, async || Some(self.0.consumers().await).filter(|all| !all.is_empty() && holds(all))).await
    }

    pub async fn until(&mut self, what: &str, holds: impl Fn(&Reading) -> bool) -> Reading {
        eventually(what, async || self.0.read().await.ok().filter(&holds)).await
    }
}
