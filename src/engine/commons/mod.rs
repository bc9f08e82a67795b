//! What pools share: budgets, and the host's memory.

mod host;
mod shares;

use std::{cmp::Reverse, collections::BTreeMap};

use self::host::Host;
use super::{Policy, Reason, Seconds, reason::Holder};
use crate::units::Amount;

/// Amounts by the name of their budget.
pub type Amounts = BTreeMap<String, Amount>;

/// What a pool wants of its budgets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Demand {
    pub wanted: u32,
    pub active: u32,
    pub draining: u32,
    /// The workers that would keep its promise, whatever its ceilings. Divided by a share, this is how late it would be.
    pub pressure: f64,
    /// How long it keeps its one worker while a pool with none waits.
    pub turn: Seconds,
}

#[derive(Clone, Debug, Default)]
struct Member {
    uses: Amounts,
    priority: i64,
    demand: Demand,
    /// The workers that it has or has been allowed to start, draining ones too.
    held: u32,
    /// Whether its workers have been counted. Until then it is taken to hold its `max`.
    seen: bool,
    share: u32,
    /// When its turn began, or else its wait for one.
    since: Seconds,
    /// Whether it has had a worker in this turn, which may be a long drain after it was given its share.
    begun: bool,
}

impl Member {
    /// Where the budget is too small even for one worker each, pools take turns.
    fn place_in_line(&self, now: Seconds) -> impl Ord + use<> {
        let waited = now - self.since;
        match self.share {
            1.. if waited < self.demand.turn => (0, Reverse(0), Reverse(self.priority)),
            0 => (1, Reverse((waited / self.demand.turn) as u64), Reverse(self.priority)),
            _ => (2, Reverse(0), Reverse(self.priority)),
        }
    }
}

/// The ledger that all of a daemon's engines decide against.
#[derive(Clone, Debug, Default)]
pub struct Commons {
    totals: Amounts,
    members: BTreeMap<String, Member>,
    divided_at: Option<Seconds>,
    pub(super) host: Host,
}

impl Commons {
    /// Sets the size of each budget.
    pub fn set_budgets(&mut self, totals: &Amounts) {
        (self.totals, self.divided_at) = (totals.clone(), None);
    }

    /// Enters a pool, or its new settings. Every pool must have joined before any decides.
    pub fn join(&mut self, pool: &str, policy: &Policy) {
        let old = self.members.remove(pool).unwrap_or(Member { held: policy.max, ..Member::default() });
        if !policy.uses.is_empty() {
            self.members
                .insert(pool.to_owned(), Member { uses: policy.uses.clone(), priority: policy.priority, ..old });
        }
        self.divided_at = None;
    }

    /// Keeps what an ending pool holds under a name that no new pool can have, and gives that name.
    pub fn retire(&mut self, pool: &str) -> String {
        let name = format!("{pool} (removed)");
        let member = self.members.remove(pool).map(|member| Member { demand: Demand::default(), ..member });
        self.members.extend(member.map(|member| (name.clone(), member)));
        self.host.promise(pool, 0.0);
        name
    }

    /// Frees what a pool held.
    pub fn leave(&mut self, pool: &str) {
        self.members.remove(pool);
    }

    /// The most active workers that `pool` may have now. `None` for a pool that uses no budget.
    pub(super) fn allowance(&mut self, now: Seconds, pool: &str, demand: Demand) -> Option<(u32, Reason)> {
        let member = self.members.get_mut(pool)?;
        if demand.wanted == 0 || member.demand.wanted == 0 || member.share > 0 && !member.begun {
            member.since = now;
        }
        member.begun = member.share > 0 && (member.begun || demand.active > 0);
        let changed = std::mem::replace(&mut member.demand, demand).wanted != demand.wanted;
        (member.held, member.seen) = (demand.active + demand.draining, true);
        if changed || self.divided_at.is_none_or(|at| !(at..at + 1.0).contains(&now)) {
            self.divide(now);
        }

        let member = &self.members[pool];
        let rooms = member.uses.iter().map(|(name, each)| {
            let total = self.totals.get(name).copied().unwrap_or_default();
            let held = |other: &Member| other.uses.get(name).map_or(0.0, |each| each.0 * f64::from(other.held));
            let used: f64 = self.members.values().map(held).sum();
            (fit(total.0 - used, *each), name, Amount(used), total)
        });
        let (room, name, used, total) = rooms.min_by_key(|(room, ..)| *room)?;
        // What nobody wants may be had at once, so that is the ceiling of a pool that has all it asks for.
        let share = if member.share < demand.wanted { member.share } else { u32::MAX };
        let (count, name) = (share.min(demand.active.saturating_add(room)), name.clone());
        let others = self.members.iter().filter(|(other, _)| *other != pool);
        let held = others
            .filter_map(|(other, member)| Some((other, member, member.uses.get(&name)?.0 * f64::from(member.held))));
        let most = held.filter(|(.., held)| *held > 0.0).max_by(|a, b| a.2.total_cmp(&b.2));
        let holder =
            most.map(|(pool, member, held)| Holder { pool: pool.clone(), amount: Amount(held), seen: member.seen });
        Some((count, Reason::Budget { name, used, total, count, holder }))
    }

    /// Records that `pool` may now run `count`, before any of them exists.
    pub(super) fn reserve(&mut self, pool: &str, count: u32) {
        if let Some(member) = self.members.get_mut(pool) {
            member.held = member.held.max(count + member.demand.draining);
        }
    }

    fn divide(&mut self, now: Seconds) {
        let shares = shares::divide(now, &self.totals, &self.members);
        for (member, share) in self.members.values_mut().zip(shares) {
            if (std::mem::replace(&mut member.share, share) == 0) != (share == 0) {
                member.since = now;
            }
        }
        self.divided_at = Some(now);
    }
}

/// How many of `each` go into `amount`, forgiving the dust that sums of decimals leave.
fn fit(amount: f64, each: Amount) -> u32 {
    (amount / each.0 + 1e-9) as u32
}
