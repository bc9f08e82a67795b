//! Redis keeps no empty list, so a mistyped key reads like an empty queue. Keys with similar names give it away.

use tokio::sync::watch;

use super::{
    node::Node,
    server::Server,
    survey::{Found, Survey},
};

const MOST_NAMED: usize = 3;

/// A key's name, ready to be compared with thousands.
pub(super) struct Name {
    text: String,
    /// Without case and punctuation.
    letters: String,
    /// Names that differ in a number, like `jobs-1` and `jobs-2`, are siblings and not slips.
    digits: u64,
}

impl Name {
    pub fn new(text: String) -> Self {
        let letters = text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        let digits = text.bytes().filter(u8::is_ascii_digit);
        let digits = digits.fold(0_u64, |hash, digit| hash.wrapping_mul(61).wrapping_add(digit.into()));
        Self { text, letters, digits }
    }

    /// Whether `other` could be what was meant. `queue` is the part of the name that is not a prefix, if known.
    fn resembles(&self, other: &Self, queue: Option<&str>) -> bool {
        extends(&self.text, &other.text)
            || extends(&other.text, &self.text)
            || queue.is_some_and(|queue| self.differs_in_prefix(other, queue))
            || self.digits == other.digits && (self.is_slip_for(other) || self.abbreviates_prefix(other))
    }

    fn is_slip_for(&self, other: &Self) -> bool {
        let slips = match self.letters.len() {
            0 => return false,
            1..4 => 0,
            4..12 => 1,
            _ => 2,
        };
        self.letters.len().abs_diff(other.letters.len()) <= slips
            && strsim::osa_distance(&self.letters, &other.letters) <= slips
    }

    /// Like `prod:jobs` and `production:jobs`.
    fn abbreviates_prefix(&self, other: &Self) -> bool {
        let parts = self.text.split_once(':').zip(other.text.split_once(':'));
        parts.is_some_and(|((a, rest), (b, other_rest))| rest == other_rest && (a.starts_with(b) || b.starts_with(a)))
    }

    fn differs_in_prefix(&self, other: &Self, queue: &str) -> bool {
        self.text.rfind(queue).is_some_and(|start| extends(&other.text, &self.text[start..]))
    }
}

/// Whether `long` is `short` behind a prefix.
fn extends(long: &str, short: &str) -> bool {
    long.strip_suffix(short).is_some_and(|prefix| prefix.ends_with([':', '_', '.', '/', '-', '{']))
}

/// Keys that have never been seen to exist.
pub(super) struct Unseen {
    names: Vec<Name>,
    /// A framework's queue, of which these are the keys.
    queue: Option<String>,
    /// A job may have come and gone between readings. But Redis reports a write to the name in any database.
    was_written: bool,
    surveys: watch::Receiver<Survey>,
    warning: Option<String>,
}

impl Unseen {
    pub fn new(server: &Server, keys: &[String], queue: Option<&str>) -> Self {
        let mut surveys = server.surveys.subscribe();
        surveys.mark_changed();
        let names = keys.iter().cloned().map(Name::new).collect();
        Self { names, queue: queue.map(str::to_owned), was_written: false, surveys, warning: None }
    }

    /// Only the first call waits for a survey: later, that would delay a waking.
    pub async fn warning(&mut self, server: &Server, entry: &Node, written: bool) -> Option<String> {
        if written && !std::mem::replace(&mut self.was_written, true) {
            self.surveys.mark_changed();
        }
        let hosts = || {
            let mut hosts = server.cluster.primaries();
            if !hosts.contains(&entry.host) {
                hosts.push(entry.host.clone());
            }
            hosts
        };
        server.surveys.refresh(hosts, &server.endpoint.login);
        if self.surveys.has_changed().ok()? {
            let found = self.surveys.wait_for(Option::is_some).await.ok()?.clone()?;
            self.warning = self.describe(server, &found);
        }
        self.warning.clone()
    }

    fn describe(&self, server: &Server, found: &[Found]) -> Option<String> {
        let database = server.endpoint.login.database;
        let mut similar = Vec::new();
        for Found { database: found_in, name: other } in found {
            if *found_in != database {
                if self.names.iter().any(|name| name.text == other.text) {
                    similar.push(format!("{:?} in database {found_in}", other.text));
                }
            } else if !self.was_written
                && self.names.iter().any(|name| name.resembles(other, self.queue.as_deref()))
                // What this or another pool reads is no slip.
                && !server.watchers.is_watched(&other.text)
            {
                similar.push(format!("{:?}", other.text));
            }
        }
        similar.sort();
        similar.dedup();
        similar.truncate(MOST_NAMED);
        let missing = match &self.queue {
            Some(queue) => format!("no key of the queue {queue:?} has"),
            None => format!("the key {:?} has not", self.names.first()?.text),
        };
        (!similar.is_empty()).then(|| {
            format!(
                "{missing} been seen in database {database}, but similar keys exist: {}; check the name, its prefix and the database number, unless the queue is just empty",
                similar.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Name;

    #[test]
    fn slips_and_prefixes_are_similar_and_siblings_are_not() {
        for (wanted, existing, queue, expected) in [
            ("emials", "emails", None, true),
            ("Email_Jobs", "email-jobs", None, true),
            ("emails", "app1:queue:emails", None, true),
            ("queue:emails", "emails", None, true),
            ("prod:emails", "production:emails", None, true),
            ("bull:emails:wait", "shop:emails:wait", Some("emails"), true),
            ("bull:emails:wait", "bull:orders:wait", Some("emails"), false),
            ("jobs-1", "jobs-2", None, false),
            ("sms:queue", "email:queue", None, false),
            ("emails", "emails:processing", None, false),
            ("queue:high", "queue:low", None, false),
            ("a", "b", None, false),
        ] {
            let similar = Name::new(wanted.into()).resembles(&Name::new(existing.into()), queue);
            assert_eq!(similar, expected, "{wanted} and {existing}");
        }
    }
}
