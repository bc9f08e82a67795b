//! The host's memory, which every pool on it draws from.

use std::collections::HashMap;

/// By pool, the bytes that workers already decided on will take and have not taken yet.
#[derive(Clone, Debug, Default)]
pub struct Host(HashMap<String, f64>);

impl Host {
    /// How many more workers of `each` bytes fit in `free`, after `growing` for the pool's own young ones.
    pub fn room(&self, pool: &str, free: f64, growing: f64, each: f64) -> u32 {
        let promised: f64 = self.0.iter().filter(|(other, _)| *other != pool).map(|(_, bytes)| bytes).sum();
        ((free - promised - growing) / each.max(1.0)) as u32
    }

    pub fn promise(&mut self, pool: &str, bytes: f64) {
        if bytes > 0.0 {
            self.0.insert(pool.to_owned(), bytes);
        } else {
            self.0.remove(pool);
        }
    }
}
