//! Times as people write them: cron lines, dates and time zones.

use croner::{
    Cron,
    errors::CronError,
    parser::{CronParser, Year},
};
use jiff::{
    Timestamp,
    civil::{DateTime, date},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// An IANA time zone, such as `Europe/Berlin`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Zone(#[schemars(with = "String")] pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let zone = TimeZone::get(text.trim()).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self).ok_or_else(|| {
            let likeness = |name: &str| {
                let city = name.rsplit('/').next().unwrap_or(name);
                let like =
                    |name: &str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &text.to_lowercase());
                like(name).max(like(city))
            };
            let names = jiff::tz::db().available().map(|name| name.to_string());
            let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|name| likeness(name) > 0.75);
            let advice = nearest.map_or("write it like Europe/Berlin".into(), |name| format!("did you mean `{name}`?"));
            format!("`{text}` is not an IANA time zone; {advice}")
        })
    }
}

/// A cron line of five fields, such as `0 8 * * mon-fri`, or of six with seconds first; a time of every day, such as `22:00`; or one date and time, such as
/// `2027-03-01 10:00`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum When {
    /// Whenever the zone's clock matches.
    Cron(#[schemars(with = "String")] Box<Cron>),
    /// Once, by the zone's clock.
    Local(#[schemars(with = "String")] DateTime),
    /// Once, written with its own offset.
    Exact(#[schemars(with = "String")] Timestamp),
}

impl TryFrom<String> for When {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if text.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok()) {
            let dated = text.parse().map(Self::Exact).or_else(|_| text.parse().map(Self::Local));
            return dated.map_err(|_| format!("`{text}` is not a date and time; write it like 2027-03-01 10:00"));
        }
        let daily = text.split_once(':').map(|(hour, minute)| format!("{minute} {hour} * * *"));
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build();
        let cron = parser.parse(daily.as_deref().filter(|_| !text.contains(' ')).unwrap_or(text));
        let cron = cron.map_err(|error| {
            let cause = match (text.split_whitespace().count(), error) {
                (5..=6, CronError::ComponentError(_)) => {
                    "hours end at 23, a range runs upward, and the week runs from sun to sat".into()
                }
                (5..=6, _) => "days and months are numbers or three letters".into(),
                _ if text.contains(':') => {
                    return format!("`{text}` is not a time or a date; write it like 22:00 or 2027-03-01 10:00");
                }
                (fields, _) => format!("5 fields are needed, and it has {fields}"),
            };
            format!(
                "`{text}` is not a cron line: {cause}. Write minute, hour, day, month and weekday, like 0 8 * * mon-fri"
            )
        })?;
        match cron.find_next_occurrence(&date(2000, 1, 1).at(0, 0, 0, 0), true) {
            Ok(_) => Ok(Self::Cron(Box::new(cron))),
            Err(_) => Err(format!("`{text}` names a day that never comes")),
        }
    }
}

impl When {
    /// The one moment that a date names.
    pub fn once(&self, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Cron(_) => None,
            Self::Local(time) => zone.to_timestamp(*time).ok(),
            Self::Exact(moment) => Some(*moment),
        }
    }

    /// The first time after `now`.
    pub fn next(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let Self::Cron(cron) = self else { return self.once(zone).filter(|moment| *moment > now) };
        Some(cron.find_next_occurrence(&whole_second(now).to_zoned_datetime(zone.clone()), false).ok()?.timestamp())
    }

    /// The last time up to `now`, and what the clock was to read. Times that daylight saving skipped all fall on the
    /// moment of the change, so only the second tells them apart.
    pub fn last(&self, now: Timestamp, zone: &TimeZone) -> Option<(Timestamp, DateTime)> {
        let Self::Cron(cron) = self else {
            return self.once(zone).filter(|moment| *moment <= now).map(|moment| (moment, zone.to_datetime(moment)));
        };
        let last = cron.find_previous_occurrence(&whole_second(now).to_zoned_datetime(zone.clone()), true).ok()?;
        Some((last.timestamp(), cron.find_previous_occurrence(&last.datetime(), true).ok()?))
    }
}

fn whole_second(moment: Timestamp) -> Timestamp {
    Timestamp::from_second(moment.as_second()).unwrap_or(moment)
}
