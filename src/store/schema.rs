//! The tables, and what goes into them. Times are Unix milliseconds.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use rusqlite::{Connection, Result, params};

use serde::{Deserialize, Serialize};

use super::arrivals;
use crate::engine::{Learned, Minute};

/// Each entry takes the file from the version that is its index to the next. Released entries never change.
pub const MIGRATIONS: [&str; 2] = ["
    CREATE TABLE learned (pool TEXT PRIMARY KEY, at INTEGER NOT NULL, basis TEXT NOT NULL, throughput REAL, startup REAL, watched INTEGER NOT NULL);
    CREATE TABLE signals (pool TEXT NOT NULL, worker TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (pool, worker));
    CREATE TABLE decisions (pool TEXT NOT NULL, at INTEGER NOT NULL, workers INTEGER NOT NULL, desired INTEGER NOT NULL, reasons TEXT NOT NULL);
    CREATE INDEX decisions_by_pool ON decisions (pool, at);
    CREATE TABLE history (pool TEXT NOT NULL, at INTEGER NOT NULL, waiting REAL, arrival_rate REAL, expected_wait REAL, workers REAL);
    CREATE INDEX history_by_pool ON history (pool, at);
    CREATE TABLE freezes (pool TEXT PRIMARY KEY, workers INTEGER, until INTEGER);
", "
    ALTER TABLE learned ADD COLUMN footprint TEXT;
    CREATE TABLE arrivals (pool TEXT NOT NULL, at INTEGER NOT NULL, minutes BLOB NOT NULL, PRIMARY KEY (pool, at));
"];

const KEPT_FOR_MS: i64 = 14 * 24 * 3600 * 1000;
const LEARNED_KEPT_FOR_MS: i64 = 400 * 24 * 3600 * 1000;
const MOST_DECISIONS: u32 = 100_000;
const MOST_SAMPLES: u32 = 1_000_000;

pub enum Record {
    /// `basis` names the settings that it was measured under.
    Learned {
        basis: String,
        learned: Learned,
    },
    /// All of the pool's workers that have had their stop signal.
    Signals(Vec<(String, Timestamp)>),
    Change(Change),
    Sample(Sample),
    Arrivals(Minute),
    /// Those of all pools.
    Freezes(BTreeMap<String, Freeze>),
}

/// An order to leave a pool's workers alone, or to keep a fixed number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Freeze {
    /// The count to keep. Without it no worker is started or stopped at all.
    pub at: Option<u32>,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

/// A decision to change the count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub at: Timestamp,
    pub from: u32,
    pub to: u32,
    pub reasons: String,
}

/// A pool at a moment, or the means of a minute.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub at: Timestamp,
    pub waiting: Option<f64>,
    pub arrival_rate: Option<f64>,
    pub expected_wait: Option<f64>,
    pub workers: Option<f64>,
}

/// What a pool takes over from an earlier daemon.
#[derive(Default)]
pub struct Memory {
    pub learned: Option<(String, Learned)>,
    pub signals: Vec<(String, Timestamp)>,
    pub freeze: Option<Freeze>,
}

/// A pool's latest decisions, newest first, and its last day, oldest first.
pub type Past = (Vec<Change>, Vec<Sample>);

pub fn load(connection: &Connection) -> Result<HashMap<String, Memory>> {
    let mut memories: HashMap<String, Memory> = HashMap::new();
    let mut learned = connection.prepare("SELECT pool, basis, throughput, startup, watched, footprint FROM learned")?;
    let mut rows = learned.query([])?;
    while let Some(row) = rows.next()? {
        let footprint = row.get::<_, Option<String>>(5)?.and_then(|json| serde_json::from_str(&json).ok());
        let learned = Learned { throughput: row.get(2)?, startup: row.get(3)?, watched: row.get(4)?, footprint };
        memories.entry(row.get(0)?).or_default().learned = Some((row.get(1)?, learned));
    }
    let mut signals = connection.prepare("SELECT pool, worker, at FROM signals")?;
    let mut rows = signals.query([])?;
    while let Some(row) = rows.next()? {
        memories.entry(row.get(0)?).or_default().signals.push((row.get(1)?, moment(row.get(2)?)));
    }
    let mut freezes = connection.prepare("SELECT pool, workers, until FROM freezes")?;
    let mut rows = freezes.query([])?;
    while let Some(row) = rows.next()? {
        memories.entry(row.get(0)?).or_default().freeze =
            Some(Freeze { at: row.get(1)?, until: row.get::<_, Option<i64>>(2)?.map(moment) });
    }
    Ok(memories)
}

pub fn past(connection: &Connection, pool: &str) -> Result<Past> {
    let mut decisions = connection
        .prepare("SELECT at, workers, desired, reasons FROM decisions WHERE pool = ? ORDER BY at DESC LIMIT 50")?;
    let decisions = decisions.query_map([pool], |row| {
        Ok(Change { at: moment(row.get(0)?), from: row.get(1)?, to: row.get(2)?, reasons: row.get(3)? })
    })?;
    let mut history = connection.prepare(
        "SELECT at, waiting, arrival_rate, expected_wait, workers FROM history WHERE pool = ? AND at > ? ORDER BY at",
    )?;
    let history = history.query_map(params![pool, Timestamp::now().as_millisecond() - 24 * 3600 * 1000], |row| {
        Ok(Sample {
            at: moment(row.get(0)?),
            waiting: row.get(1)?,
            arrival_rate: row.get(2)?,
            expected_wait: row.get(3)?,
            workers: row.get(4)?,
        })
    })?;
    Ok((decisions.collect::<Result<_>>()?, history.collect::<Result<_>>()?))
}

fn moment(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

pub fn write(connection: &Connection, pool: &str, record: &Record) -> Result<()> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| connection.execute(sql, values).map(drop);
    match record {
        Record::Learned { basis, learned: Learned { throughput, startup, watched, footprint } } => {
            let footprint = footprint.and_then(|footprint| serde_json::to_string(&footprint).ok());
            let now = Timestamp::now().as_millisecond();
            run(
                "REPLACE INTO learned VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![pool, now, basis, throughput, startup, watched, footprint],
            )
        }
        Record::Arrivals(minute) => arrivals::write(connection, pool, *minute),
        Record::Signals(signals) => {
            run("DELETE FROM signals WHERE pool = ?", params![pool])?;
            signals.iter().try_for_each(|(worker, at)| {
                run("REPLACE INTO signals VALUES (?, ?, ?)", params![pool, worker, at.as_millisecond()])
            })
        }
        Record::Freezes(freezes) => {
            run("DELETE FROM freezes", &[])?;
            freezes.iter().try_for_each(|(pool, Freeze { at, until })| {
                run("INSERT INTO freezes VALUES (?, ?, ?)", params![pool, at, until.map(Timestamp::as_millisecond)])
            })
        }
        Record::Change(Change { at, from, to, reasons }) => {
            run("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", params![pool, at.as_millisecond(), from, to, reasons])
        }
        Record::Sample(Sample { at, waiting, arrival_rate, expected_wait, workers }) => run(
            "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?)",
            params![pool, at.as_millisecond(), waiting, arrival_rate, expected_wait, workers],
        ),
    }
}

pub fn trim(connection: &Connection, now: Timestamp) -> Result<()> {
    let now = now.as_millisecond();
    for (table, most) in [("decisions", MOST_DECISIONS), ("history", MOST_SAMPLES)] {
        let sql = format!("DELETE FROM {table} WHERE at < ? OR rowid <= (SELECT max(rowid) FROM {table}) - ?");
        connection.execute(&sql, params![now - KEPT_FOR_MS, most])?;
    }
    connection.execute("DELETE FROM arrivals WHERE at < ?", [now - KEPT_FOR_MS - arrivals::HOUR_MS])?;
    for table in ["learned", "signals"] {
        connection.execute(&format!("DELETE FROM {table} WHERE at < ?"), [now - LEARNED_KEPT_FOR_MS])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_the_first_format_opens_whole_and_takes_what_the_second_adds() {
        let folder = tempfile::tempdir().unwrap();
        let old = "INSERT INTO learned VALUES ('a', 1, 'basis', 50.0, 2.5, 7); INSERT INTO freezes VALUES ('a', 3, NULL); \
                   INSERT INTO decisions VALUES ('a', 1, 0, 4, 'why'); PRAGMA user_version = 1";
        Connection::open(folder.path().join("state.db"))
            .unwrap()
            .execute_batch(&[MIGRATIONS[0], old].concat())
            .unwrap();

        let (connection, memories) = crate::store::file::open(Some(folder.path())).unwrap();
        let mut learned = Learned { throughput: Some(50.0), startup: Some(2.5), watched: 7, footprint: None };
        assert_eq!(
            (&memories["a"].learned, memories["a"].freeze.unwrap().at),
            (&Some(("basis".into(), learned)), Some(3))
        );
        assert_eq!(past(&connection, "a").unwrap().0[0].reasons, "why");

        learned.footprint = Some(crate::engine::Footprint { memory: 1e8, ..Default::default() });
        let minutes = [(59, 0.0), (60, 2.5), (63, 7.0)].map(|(number, load)| Minute { number, load });
        write(&connection, "a", &Record::Learned { basis: String::new(), learned }).unwrap();
        minutes.iter().for_each(|minute| write(&connection, "a", &Record::Arrivals(*minute)).unwrap());
        assert_eq!(load(&connection).unwrap()["a"].learned, Some((String::new(), learned)));
        assert_eq!(arrivals::read(&connection, "a").unwrap(), minutes);
    }

    #[test]
    fn old_and_surplus_rows_are_trimmed() {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(&MIGRATIONS.concat()).unwrap();
        let now = Timestamp::now().as_millisecond();
        let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2) INSERT INTO decisions SELECT 'a', ?1, i, 0, '' FROM n";
        connection.execute(fill, params![now, MOST_DECISIONS + 500]).unwrap();
        connection
            .execute("INSERT INTO history (pool, at) VALUES ('a', ?), ('a', ?)", [now - KEPT_FOR_MS - 1, now])
            .unwrap();

        trim(&connection, moment(now)).unwrap();
        let left = "SELECT count(*), min(workers), (SELECT count(*) FROM history) FROM decisions";
        assert_eq!(connection.query_row(left, [], |row| row.try_into()), Ok((MOST_DECISIONS, 501, 1)));
    }
}
