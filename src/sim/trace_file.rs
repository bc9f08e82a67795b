//! Reading a trace from CSV: a time and a count in each row, or one timestamp for each message.

use std::io::{self, BufRead, BufReader, Read};

use csv::{ReaderBuilder, StringRecord, Terminator, Trim};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::trace::{Bucket, Trace};

const LARGEST_FILE: u64 = 1 << 30;
const MOST_ROWS: usize = 20_000_000;
const MOST_MESSAGES: u64 = 2_000_000_000;
const LONGEST: f64 = 366.0 * 86_400.0;
/// Lines of title that may stand above the data.
const MOST_TITLES: usize = 20;

const TIME_NAMES: [&str; 8] = ["seconds", "second", "time", "timestamp", "ts", "t", "date", "datetime"];
const COUNT_NAMES: [&str; 8] = ["arrivals", "count", "messages", "jobs", "requests", "events", "value", "n"];

/// A trace that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    /// One row is wrong.
    #[error("line {0}: {1}")]
    Row(u64, String),
    /// The file as a whole is.
    #[error("{0}")]
    File(String),
}

impl From<io::Error> for TraceError {
    fn from(error: io::Error) -> Self {
        Self::File(format!("cannot be read: {error}"))
    }
}

impl From<csv::Error> for TraceError {
    fn from(error: csv::Error) -> Self {
        match error.kind() {
            csv::ErrorKind::Utf8 { pos: Some(at), .. } => {
                Self::Row(at.line(), "not UTF-8; save the file as UTF-8 CSV".into())
            }
            _ => Self::File(format!("cannot be read: {error}")),
        }
    }
}

struct Row {
    line: u64,
    time: f64,
    count: u64,
}

/// Which fields of a row mean what.
struct Layout {
    time: usize,
    /// `None` where each row is one message.
    count: Option<usize>,
    /// Fields beyond this are a sign of a number split by its own comma.
    width: usize,
}

impl Trace {
    /// Reads CSV. Rows may be in any order, and buckets that are left out are empty.
    pub fn read(file: impl Read) -> Result<Self, TraceError> {
        Ok(Self::read_dated(file)?.0)
    }

    /// Also gives the time of day at its second 0, if its rows have dates.
    pub fn read_dated(file: impl Read) -> Result<(Self, Option<Timestamp>), TraceError> {
        let mut file = BufReader::new(file.take(LARGEST_FILE + 1));
        let start = file.fill_buf()?;
        if start.contains(&b'\r') && !start.contains(&b'\n') {
            return Err(TraceError::File("ends its lines with CR alone; save it with LF or CRLF".into()));
        }
        let delimiter = delimiter(start);
        let mut reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .delimiter(delimiter)
            .terminator(Terminator::Any(b'\n'))
            .from_reader(file.chain(&b"\n"[..]));
        let (mut titles, mut layout, mut rows) = (Vec::new(), None, Vec::new());
        let mut record = StringRecord::new();
        while reader.read_record(&mut record)? {
            // A record's own position is that of the empty lines before it.
            let line = reader.position().line() - 1;
            record.set_position(Some(reader.position().clone().set_line(line).clone()));
            if record.iter().all(str::is_empty) || record[0].starts_with("# ") {
                continue;
            }
            if layout.is_none() && is_data(&record, titles.last()) {
                layout = Some(Layout::of(titles.last(), &record)?);
            }
            match &layout {
                Some(layout) if rows.len() < MOST_ROWS => {
                    rows.push(layout.row(&record, line).map_err(|why| TraceError::Row(line, why))?)
                }
                Some(_) => return Err(TraceError::File(format!("has over {MOST_ROWS} rows; sum it into buckets"))),
                None if titles.len() < MOST_TITLES => titles.push(record.clone()),
                None => break,
            }
        }
        if reader.into_inner().into_inner().0.into_inner().limit() == 0 {
            return Err(TraceError::File("is larger than the limit of 1 GiB; sum it into buckets".into()));
        }
        let no_rows =
            "has no rows of `seconds,arrivals`, nor one timestamp a row (seconds, or like 2027-01-31T09:30:00Z)";
        assemble(rows, layout.ok_or_else(|| TraceError::File(no_rows.into()))?.count.is_some())
    }
}

/// The separator that most of the first lines hold. A comma is last among equals, since it is also a decimal mark.
fn delimiter(start: &[u8]) -> u8 {
    let lines_with =
        |mark: &u8| start.split(|byte| *byte == b'\n').take(100).filter(|line| line.contains(mark)).count();
    [b',', b'|', b'\t', b';'].into_iter().max_by_key(lines_with).filter(|mark| lines_with(mark) > 0).unwrap_or(b';')
}

/// Data begins at the first row that starts with a time, or right after a header, however wrong that row is.
fn is_data(record: &StringRecord, above: Option<&StringRecord>) -> bool {
    let first = record.iter().find(|field| !field.is_empty());
    first.is_some_and(|field| time(field).is_ok()) || above.is_some_and(|header| column(header, &TIME_NAMES).is_some())
}

fn column(header: &StringRecord, names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| header.iter().position(|field| field.eq_ignore_ascii_case(name)))
}

fn width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|field| field.is_empty()).count()
}

impl Layout {
    fn of(header: Option<&StringRecord>, first: &StringRecord) -> Result<Self, TraceError> {
        let named = |names: &[&str]| column(header?, names);
        let refuse = |record: &StringRecord, why: &str| {
            Err(TraceError::Row(record.position().map_or(0, csv::Position::line), why.into()))
        };
        let filled: Vec<usize> = (0..first.len()).filter(|index| !first[*index].is_empty()).collect();
        let width = header.map_or(0, width).max(if named(&TIME_NAMES).is_some() { 0 } else { width(first) });
        match (header, named(&TIME_NAMES), named(&COUNT_NAMES), &filled[..]) {
            (_, Some(time), Some(count), _) => Ok(Self { time, count: Some(count), width }),
            (_, Some(time), None, [_]) => Ok(Self { time, count: None, width }),
            (Some(header), Some(_), None, _) => refuse(
                header,
                "name the column of counts `arrivals`; if each row is one message, keep only the timestamps",
            ),
            (Some(header), None, Some(_), [_]) => {
                refuse(header, "counts need a column `seconds`, with the start of each bucket")
            }
            (_, None, Some(count), &[a, b]) => {
                Ok(Self { time: if count == a { b } else { a }, count: Some(count), width })
            }
            (Some(row), ..) if row.iter().any(|field| time(field).is_ok()) => {
                refuse(row, "neither a header nor a time and a count")
            }
            (_, _, _, &[time]) => Ok(Self { time, count: None, width }),
            (_, _, _, &[time, count]) => Ok(Self { time, count: Some(count), width }),
            _ => refuse(first, "more than two columns need a header that names `seconds` and `arrivals`"),
        }
    }

    fn row(&self, record: &StringRecord, line: u64) -> Result<Row, String> {
        if width(record) > self.width {
            return Err(format!(
                "{} fields, where {} were expected; write numbers without commas",
                width(record),
                self.width
            ));
        }
        let field = |index: usize| record.get(index).unwrap_or_default();
        Ok(Row { line, time: time(field(self.time))?, count: self.count.map_or(Ok(1), |index| count(field(index)))? })
    }
}

fn shown(field: &str) -> String {
    field.chars().take(40).flat_map(char::escape_debug).collect()
}

/// Seconds, a Unix time in any usual unit, or an ISO 8601 time, which is UTC if it names no zone.
fn time(field: &str) -> Result<f64, String> {
    if let Some((_, decimals)) = field.split_once(',')
        && decimals.len() == 3
    {
        return Err(format!(
            "`{}` could be thousands or decimals; write it with a point or no separator",
            shown(field)
        ));
    }
    let number = field.replacen(',', ".", 1).parse().ok().filter(|seconds| (0.0..1e20).contains(seconds));
    let unix = number.and_then(|number: f64| {
        [1.0, 1e3, 1e6, 1e9].map(|unit| number / unit).into_iter().find(|seconds| *seconds < 1e11)
    });
    let civil = || field.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
    unix.or_else(|| Some(field.parse::<Timestamp>().or_else(|_| civil()).ok()?.as_duration().as_secs_f64()))
        .ok_or_else(|| format!("`{}` is not a time; write seconds, or like 2027-01-31T09:30:00Z", shown(field)))
}

fn count(field: &str) -> Result<u64, String> {
    // `12.0` is twelve, but `12.000` may be twelve thousand.
    let whole = match field.split_once(['.', ',']) {
        Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|digit| digit == b'0') => whole,
        _ => field,
    };
    whole
        .parse()
        .map_err(|_| format!("`{}` is not a count; write a whole number, 0 or more, with no separator", shown(field)))
}

fn assemble(mut rows: Vec<Row>, bucketed: bool) -> Result<(Trace, Option<Timestamp>), TraceError> {
    rows.sort_by(|a, b| a.time.total_cmp(&b.time));
    let mut length = if bucketed { f64::INFINITY } else { 0.0 };
    for pair in rows.windows(2).filter(|_| bucketed) {
        if pair[0].time == pair[1].time {
            return Err(TraceError::Row(
                pair[1].line,
                format!("the same time as line {}; give each bucket once", pair[0].line),
            ));
        }
        length = length.min(pair[1].time - pair[0].time);
    }
    let length = if length.is_finite() { length } else { 1.0 };
    // Offsets stay as they are; times of day are counted from the first.
    let origin = rows.first().map(|row| row.time).filter(|first| !(0.0..86_400.0).contains(first)).unwrap_or(0.0);
    let mut messages = 0u64;
    for row in &rows {
        messages = messages.saturating_add(row.count);
        if messages > MOST_MESSAGES {
            return Err(TraceError::Row(row.line, format!("the trace passes the limit of {MOST_MESSAGES} messages")));
        }
        if row.time - origin + length > LONGEST {
            return Err(TraceError::Row(row.line, "the trace passes the limit of 366 days".into()));
        }
    }
    let trace = Trace(rows.iter().map(|row| Bucket { start: row.time - origin, length, count: row.count }).collect());
    Ok((trace, Timestamp::from_millisecond((origin * 1e3) as i64).ok().filter(|_| origin > LONGEST)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Trace, String> {
        Trace::read(text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn buckets_read_the_same_however_they_were_saved() {
        for text in [
            "seconds,arrivals\n0,5\n60,0\n120,7\n",
            "0,5\n60,0\n120,7",
            "\u{feff}Seconds;ARRIVALS\r\n0;5\r\n\r\n;\r\n60,0;0\r\n120;7,00\r\n",
            "Orders, January\n\narrivals\tnote\tseconds\n7\tx\t120\n0\t\t60\n5\t\t0\n",
            "# exported\n\"timestamp\", value\n2027-01-01 00:00:00, 5\n2027-01-01T01:01:00+01:00,0\n1798761720000,7.0,\n",
        ] {
            assert_eq!(read(text), Ok(Trace::from_counts(60.0, [5, 0, 7])), "{text}");
        }
    }

    #[test]
    fn each_timestamp_is_one_message() {
        let at = |start| Bucket { start, length: 0.0, count: 1 };
        let expected = Ok(Trace(vec![at(0.0), at(1.5), at(1.5)]));
        assert_eq!(read("timestamp\n2027-01-01T00:00:01.5Z\n2027-01-01T00:00:00Z\n2027-01-01T00:00:01.5Z\n"), expected);
        assert_eq!(read("0\n1.5\n1.5\n"), expected);
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (text, expected) in [
            ("seconds,arrivals\n0,1\n\n1,many\n", "line 4: `many` is not a count"),
            ("seconds,arrivals\r\n0,1\r\n1,-2\r\n", "line 3: `-2` is not a count"),
            ("seconds,arrivals\nsoon,1\n1,1\n", "line 2: `soon` is not a time"),
            ("seconds,arrivals\n0,1\n#VALUE!,1\n", "line 3: `#VALUE!` is not a time"),
            ("oops,1\n1,1\n", "line 1: neither a header"),
            ("seconds,arrivals\n0,1\n1\n", "line 3: `` is not a count"),
            ("seconds,arrivals\n0,1,200\n", "line 2: 3 fields"),
            ("seconds;arrivals\n0;1.000\n", "line 2: `1.000` is not a count"),
            ("seconds,arrivals\n0,1\n0,2\n", "line 3: the same time as line 2"),
            ("seconds,arrivals\n0,99999999999\n", "line 2: the trace passes the limit"),
            ("timestamp,id\n0,17\n", "line 1: name the column of counts"),
            ("arrivals\n5\n7\n", "line 1: counts need a column `seconds`"),
            ("", "has no rows"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(expected), "{text:?}: {error}");
        }
    }
}
