//! What is usual in an hour of the wall clock.
//!
//! Each minute is an average over earlier days. A day counts for more the more it resembles this day of the week,
//! and for nothing in a minute where it stands alone. The result is smoothed, but never across a step.

use std::{array::from_fn, cmp::Reverse};

use super::{
    DAYS, HOUR,
    history::{History, is_weekend},
};

/// Hours on either side over which days are compared.
pub const CONTEXT: usize = 2;
/// Minutes that are summed for that comparison.
const BIN: usize = 15;
/// Minutes on either side over which noise is smoothed.
const REACH: usize = 30;
/// Standard deviations beyond which two counts are not the same thing.
const APART: f32 = 4.0;
/// A day that is off the consensus by this share of it, and by more than noise, is left out.
const STRAY: f32 = 0.9;
/// The extra weight of the same day of the week.
const SAME_DAY: f32 = 3.0;
/// The weight of a day that is nothing like this one. It matters when such days are the consensus.
const LEAST_LIKE: f32 = 1e-4;
/// The weight that a day keeps with each day of age.
const AGEING: f32 = 0.95;
/// The weight of a weekday for a weekend, and the reverse, until a week has shown which days are alike.
const OTHER_KIND: f32 = 0.1;

const SPAN: usize = (2 * CONTEXT + 1) * HOUR;
const WIDE: usize = HOUR + 2 * REACH;
/// The first minute of a span that is averaged.
const FIRST: usize = CONTEXT * HOUR - REACH;
/// The days one week and two weeks back, in a list that starts with yesterday.
const WEEKS: [usize; 2] = [6, 13];

/// Messages in each minute, or NaN where nothing is known.
pub type Profile = [f32; HOUR];

pub fn of(history: &History, hour: i64) -> Profile {
    let days: [[f32; SPAN]; DAYS] = from_fn(|day| {
        let mut span = [f32::NAN; SPAN];
        for (counts, hour) in span.chunks_exact_mut(HOUR).zip(earlier(hour, day) - CONTEXT as i64..) {
            counts.copy_from_slice(&history.read(hour));
        }
        span
    });
    let (weights, witnesses) = weigh(&days, hour);
    let minutes: [[f32; DAYS]; WIDE] = from_fn(|minute| from_fn(|day| days[day][FIRST + minute]));
    let agreed = minutes.each_ref().map(|counts| consensus(counts, witnesses));
    // As few as four days may keep to the consensus, as at a weekend, and what the others do is not noise.
    let noise = lower_quartile(days.iter().map(|day| scatter(&day[FIRST..], &agreed)));
    let averages = from_fn(|minute| average(&minutes[minute], &weights, agreed[minute], noise));
    let known = days.iter().filter(|day| day[FIRST..FIRST + WIDE].iter().any(|count| !count.is_nan())).count();
    smooth(&averages, known as f32)
}

fn earlier(hour: i64, day: usize) -> i64 {
    hour - 24 * (day as i64 + 1)
}

/// The weight of each day, and the two days that speak best for this day of the week.
fn weigh(days: &[[f32; SPAN]; DAYS], hour: i64) -> ([f32; DAYS], [usize; 2]) {
    let bins: [[f32; SPAN / BIN]; DAYS] = from_fn(|day| from_fn(|bin| days[day][bin * BIN..][..BIN].iter().sum()));
    let mut distances: [f32; DAYS] = from_fn(|day| {
        let others = WEEKS.iter().filter(|&&week| week != day);
        mean(others.map(|&week| mean(bins[day].iter().zip(&bins[week]).map(|(a, b)| (a - b).powi(2)))))
    });
    let known = |day: usize| !days[day][SPAN / 2].is_nan();
    let nearest = distances.iter().copied().fold(f32::NAN, f32::min);
    // A lone day of this weekday has nothing to be compared with.
    for week in WEEKS {
        if distances[week].is_nan() {
            distances[week] = nearest;
        }
    }
    let weights: [f32; DAYS] = from_fn(|day| {
        let likeness = match ((nearest + 1.0) / (distances[day] + 1.0)).powi(2) {
            likeness if !likeness.is_nan() => likeness.max(LEAST_LIKE),
            _ if is_weekend(earlier(hour, day)) == is_weekend(hour) => 1.0,
            _ => OTHER_KIND,
        };
        likeness * AGEING.powi(day as i32) * if WEEKS.contains(&day) { SAME_DAY } else { 1.0 }
    });
    let mut order: [usize; DAYS] = from_fn(|day| day);
    let rank = |day: usize| (known(day), WEEKS.contains(&day), weights[day].to_bits());
    order.sort_by_key(|&day| Reverse(rank(day)));
    (weights, [order[0], order[1]])
}

/// The middle one of two witnesses and the past week: the witnesses win if they agree, and a lone spike never does.
fn consensus(counts: &[f32; DAYS], witnesses: [usize; 2]) -> f32 {
    let mut sorted = *counts;
    let (this_week, last_week) = sorted.split_at_mut(DAYS / 2);
    let (this_week, last_week) = (median(this_week), median(last_week));
    // An old witness is brought up to date, so a change that has held for most of a week outvotes it.
    let [first, second] = witnesses.map(|day| match counts[day] + this_week - last_week {
        updated if day == WEEKS[1] && !updated.is_nan() => updated.max(0.0),
        _ => counts[day],
    });
    let crowd = if this_week.is_nan() { last_week } else { this_week };
    median(&mut [first, second, crowd])
}

/// How far a day scatters around the consensus, whatever its level. Squares count the rare batch that a median misses.
fn scatter(counts: &[f32], consensus: &[f32; WIDE]) -> f32 {
    let off = |minute: usize| counts[minute] - consensus[minute];
    (mean((1..WIDE).map(|minute| (off(minute) - off(minute - 1)).powi(2))) / 2.0).sqrt()
}

/// The weighted average of one minute's counts, without those that are far from the consensus.
fn average(counts: &[f32; DAYS], weights: &[f32; DAYS], consensus: f32, noise: f32) -> f32 {
    let tolerance = (2.0 * APART * noise.max((consensus + 1.0).sqrt())).max(STRAY * consensus);
    let (mut sum, mut total) = (0.0, 0.0);
    for (&count, &weight) in counts.iter().zip(weights).filter(|(count, _)| !count.is_nan()) {
        // Tukey's biweight: it is down to about a half at half of the tolerance.
        let weight = weight * (1.0 - ((count - consensus) / tolerance).powi(2)).max(0.0).powi(2);
        (sum, total) = (sum + weight * count, total + weight);
    }
    if total > 0.0 { sum / total } else { consensus }
}

/// Averages each minute with those of its neighbours that differ from it by no more than noise.
fn smooth(averages: &[f32; WIDE], days: f32) -> Profile {
    // Most neighbours in a sparse load are equal, which hides its noise from the jitter.
    let chance = ((mean(averages.iter().copied()) + 0.25) / days).sqrt();
    let tolerance = APART * jitter(averages).max(chance);
    from_fn(|minute| {
        let own = averages[minute + REACH];
        let (mut sum, mut total) = (own, 1.0);
        for away in 1..REACH {
            let (before, after) = (averages[minute + REACH - away], averages[minute + REACH + away]);
            let weight = 1.0 - away as f32 / REACH as f32;
            // Only in pairs, or a slope would be pulled to one side.
            if (before - own).abs() <= tolerance && (after - own).abs() <= tolerance {
                (sum, total) = (sum + weight * (before + after), total + 2.0 * weight);
            }
        }
        sum / total
    })
}

/// About the standard deviation of the noise, judged so that slopes and bursts add little.
fn jitter(counts: &[f32]) -> f32 {
    median(&mut from_fn::<_, { WIDE - 1 }, _>(|minute| (counts[minute + 1] - counts[minute]).abs()))
}

/// Of the known values. NaN if there are none.
fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let known = values.filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Of the known values. NaN if there are none.
fn lower_quartile(values: impl Iterator<Item = f32>) -> f32 {
    let mut known: Vec<f32> = values.filter(|value| !value.is_nan()).collect();
    known.sort_by(f32::total_cmp);
    known.get(known.len() / 4).copied().unwrap_or(f32::NAN)
}

/// Of the known values, which are overwritten. NaN if there are none.
fn median(values: &mut [f32]) -> f32 {
    let mut known = 0;
    for index in 0..values.len() {
        values[known] = values[index];
        known += usize::from(!values[index].is_nan());
    }
    if known == 0 {
        return f32::NAN;
    }
    let (below, &mut middle, _) = values[..known].select_nth_unstable_by(known / 2, f32::total_cmp);
    if known % 2 == 1 { middle } else { middle.midpoint(below.iter().copied().fold(0.0, f32::max)) }
}
