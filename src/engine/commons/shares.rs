//! Dividing budgets that cannot give every pool all that it wants.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use super::{Amounts, Member, fit};
use crate::engine::Seconds;

/// How much later another pool must be before it is given a worker that runs already.
const INCUMBENCY: f64 = 1.25;

/// Each pool's share, in the order of `members`. First every pool with work gets one worker; then the rest go by
/// priority, and among equals one at a time to whichever would be latest without it.
pub fn divide(now: Seconds, totals: &Amounts, members: &BTreeMap<String, Member>) -> Vec<u32> {
    let (members, mut left) = (Vec::from_iter(members.values()), totals.clone());
    let mut shares = vec![0; members.len()];
    let mut give = |index: usize, shares: &mut Vec<u32>| {
        let fits =
            members[index].uses.iter().all(|(name, each)| fit(left.get(name).map_or(0.0, |left| left.0), *each) > 0);
        for (name, each) in members[index].uses.iter().filter(|_| fits) {
            left.entry(name.clone()).and_modify(|left| left.0 -= each.0);
        }
        shares[index] += u32::from(fits);
        fits
    };

    let mut in_line = Vec::from_iter((0..members.len()).filter(|index| members[*index].demand.wanted > 0));
    in_line.sort_by_key(|index| members[*index].place_in_line(now));
    in_line.retain(|index| give(*index, &mut shares));

    // A number that is not negative orders as its bits do.
    let claim = |index: usize, share: u32| {
        let Member { priority, demand, .. } = members[index];
        let lateness = demand.pressure / f64::from(share) * if share < demand.active { INCUMBENCY } else { 1.0 };
        (share < demand.wanted).then_some((*priority, lateness.to_bits(), Reverse(index)))
    };
    let mut claims = BinaryHeap::from_iter(in_line.into_iter().filter_map(|index| claim(index, 1)));
    while let Some((_, _, Reverse(index))) = claims.pop() {
        if give(index, &mut shares) {
            claims.extend(claim(index, shares[index]));
        }
    }
    shares
}
