//! The forecast's history. A row is an hour: 60 little-endian `f32`, with NaN for a minute that is unknown.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::engine::Minute;

pub const HOUR_MS: i64 = 3_600_000;

pub fn write(connection: &Connection, pool: &str, Minute { number, load }: Minute) -> Result<()> {
    let at = number.div_euclid(60) * HOUR_MS;
    let find = "SELECT minutes FROM arrivals WHERE pool = ? AND at = ? AND length(minutes) = 240";
    let known: Option<Vec<u8>> = connection.query_row(find, params![pool, at], |row| row.get(0)).optional()?;
    let mut hour = known.unwrap_or_else(|| f32::NAN.to_le_bytes().repeat(60));
    hour.as_chunks_mut().0[number.rem_euclid(60) as usize] = (load as f32).to_le_bytes();
    connection.execute("REPLACE INTO arrivals VALUES (?, ?, ?)", params![pool, at, hour]).map(drop)
}

pub fn read(connection: &Connection, pool: &str) -> Result<Vec<Minute>> {
    let mut hours = connection.prepare("SELECT at, minutes FROM arrivals WHERE pool = ? ORDER BY at")?;
    let (mut rows, mut minutes) = (hours.query([pool])?, Vec::new());
    while let Some(row) = rows.next()? {
        let (at, hour): (i64, Vec<u8>) = (row.get(0)?, row.get(1)?);
        let loads = hour.as_chunks().0.iter().map(|bytes| f64::from(f32::from_le_bytes(*bytes)));
        let known = (at / 60_000..).zip(loads).filter(|(_, load)| !load.is_nan());
        minutes.extend(known.map(|(number, load)| Minute { number, load }));
    }
    Ok(minutes)
}
