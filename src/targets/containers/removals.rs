//! The latest containers to go, and whether a prune took them.

use std::collections::VecDeque;

const MOST: usize = 2000;
/// The nanoseconds that a prune may take over one container, and from the last one to its own event.
const PRUNE_STEP: i64 = 2_000_000_000;
const PRUNE_LAST_STEP: i64 = 25_000_000;

#[derive(Default)]
pub struct Removals(VecDeque<Removal>);

struct Removal {
    id: String,
    at: i64,
    /// `None` until what follows has shown.
    pruned: Option<bool>,
}

impl Removals {
    /// Returns the id that is forgotten to make room.
    pub fn add(&mut self, id: String, at: i64) -> Option<String> {
        self.0.push_back(Removal { id, at, pruned: None });
        if self.0.len() > MOST { self.0.pop_front().map(|old| old.id) } else { None }
    }

    pub fn was_pruned(&self, id: &str) -> bool {
        self.0.iter().any(|gone| gone.id == id && gone.pruned == Some(true))
    }

    /// A prune names none of the containers that it took. They are the unbroken run of removals that ends with it.
    pub fn attribute_to_prune(&mut self, end: i64, took_any: bool) {
        let mut earliest = end - if took_any { PRUNE_STEP } else { PRUNE_LAST_STEP };
        for gone in self.0.iter_mut().rev().take_while(|gone| gone.pruned.is_none()) {
            gone.pruned = Some(gone.at >= earliest);
            earliest = if gone.at >= earliest { gone.at - PRUNE_STEP } else { i64::MAX };
        }
    }

    pub fn rule_out_prune(&mut self) {
        for gone in &mut self.0 {
            gone.pruned.get_or_insert(false);
        }
    }
}
