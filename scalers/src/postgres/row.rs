//! From the row that the user's query gives to a reading.

use std::time::Duration;

use tokio_postgres::Row;

use crate::{Reading, count, probe::Fault};

const OPTIONAL: &str = "in_flight, delayed, next_due, oldest_age, arrived and completed";

/// Turns the query's columns into rows of position, name and text. Every type of number then reads alike, and the
/// server bounds the reply whatever the query selects. The line break ends a trailing comment.
pub(super) fn statement(query: &str) -> String {
    format!(
        "SELECT cell.ordinality, cell.key, left(cell.value, 100) \
         FROM (SELECT * FROM ({query}\n) AS query LIMIT 2) AS tidegate_row, \
         json_each_text(row_to_json(tidegate_row.*)) WITH ORDINALITY AS cell ORDER BY 1"
    )
}

pub(super) fn reading(rows: &[Row]) -> Result<Reading, Fault> {
    let cell = |row| -> Result<(i64, &str, Option<&str>), tokio_postgres::Error> {
        Ok((Row::try_get(row, 0)?, row.try_get(1)?, row.try_get(2)?))
    };
    let cells: Result<Vec<_>, _> = rows.iter().map(cell).collect();
    let cells = cells.map_err(|_| Fault::new("the reply is not the row expected", "`query` must be one SELECT"))?;
    let one_row = "Select an aggregate, such as count(*), with no GROUP BY";
    let (first, others) = match &cells[..] {
        [] => return Err(Fault::new("`query` gave no row", one_row)),
        [_, (1, ..), ..] => return Err(Fault::new("`query` gave more than one row", one_row)),
        [(_, _, None), ..] => {
            return Err(Fault::new("the first column of `query` is NULL", "If that means none, use coalesce(…, 0)"));
        }
        [(_, _, Some(first)), others @ ..] => (first, others),
    };
    let waiting = count::parse(first)
        .ok_or_else(|| Fault::new("the first column of `query` is not a count", "Select a number of 0 or more"))?;

    let mut reading = Reading { waiting, ..Reading::default() };
    for &(_, name, text) in others {
        let is_valid = match name {
            "in_flight" => fill(&mut reading.in_flight, text, count::parse),
            "delayed" => fill(&mut reading.delayed, text, count::parse),
            "arrived" => fill(&mut reading.arrived, text, count::parse),
            "completed" => fill(&mut reading.completed, text, count::parse),
            "next_due" => fill(&mut reading.next_due, text, seconds),
            "oldest_age" => fill(&mut reading.oldest_age, text, seconds),
            _ => {
                reading.warnings.push(format!("the column {name:?} of `query` is ignored; the names are {OPTIONAL}"));
                continue;
            }
        };
        if !is_valid {
            reading.warnings.push(format!(
                "the column {name:?} of `query` is not a usable number; for a time, select extract(epoch FROM …)"
            ));
        }
    }
    Ok(reading)
}

/// NULL is unknown, and no fault: an empty table has no oldest job.
fn fill<T>(field: &mut Option<T>, text: Option<&str>, parse: fn(&str) -> Option<T>) -> bool {
    *field = text.and_then(parse);
    field.is_some() || text.is_none()
}

/// A time that has passed is zero, and one past ten years is ten years.
fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse::<f64>().ok()?.clamp(0.0, 3.2e8)).ok()
}
