//! The kill switch.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::store::Freeze;

/// No pool can have this name.
const EVERY_POOL: &str = "*";

/// By pool. A freeze of every pool also covers those that are added later.
#[derive(Clone, Debug, Default)]
pub struct Freezes(pub BTreeMap<String, Freeze>);

impl Freezes {
    pub fn of(&self, pool: &str) -> Option<Freeze> {
        let in_force = |name: &str| {
            self.0.get(name).copied().filter(|freeze| freeze.until.is_none_or(|until| Timestamp::now() < until))
        };
        in_force(pool).or_else(|| in_force(EVERY_POOL))
    }

    /// `None` for `pool` is every pool, and for `freeze` is to resume.
    pub fn set<'a>(&mut self, pool: Option<&str>, freeze: Option<Freeze>, all: impl Iterator<Item = &'a String>) {
        match (pool, freeze) {
            // When it ends, the pools that were frozen before are frozen still.
            (None, Some(freeze @ Freeze { until: Some(_), .. })) => drop(self.0.insert(EVERY_POOL.to_owned(), freeze)),
            (None, _) => self.0 = freeze.into_iter().map(|freeze| (EVERY_POOL.to_owned(), freeze)).collect(),
            (Some(pool), Some(freeze)) => drop(self.0.insert(pool.to_owned(), freeze)),
            (Some(pool), None) => {
                let others = all.filter(|name| *name != pool);
                self.0 = others.filter_map(|name| Some((name.clone(), self.of(name)?))).collect();
            }
        }
    }
}
