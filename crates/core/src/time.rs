use std::{fmt, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use crate::encoding::Printable;

const SHAPE: &[u8; 20] = b"0000-00-00T00:00:00Z";

/// A moment in UTC, to the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixTime(i64);

/// Text that is not an RFC 3339 time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not an RFC 3339 time such as 2026-05-05T12:00:00Z", Printable::quoted(.0))]
pub struct TimeError(String);

impl UnixTime {
    /// The moment `seconds` after 1970-01-01T00:00:00Z.
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds)
    }

    /// Seconds since 1970-01-01T00:00:00Z.
    pub const fn seconds(self) -> i64 {
        self.0
    }

    /// Reads exactly `YYYY-MM-DDTHH:MM:SSZ`, a real date.
    pub(crate) fn parse_exact(text: &str) -> Option<Self> {
        let fits = |(byte, &shape): (u8, &u8)| match shape {
            b'0' => byte.is_ascii_digit(),
            _ => byte == shape,
        };
        if text.len() != SHAPE.len() || !text.bytes().zip(SHAPE).all(fits) {
            return None;
        }
        let pair = |at: usize| text[at..at + 2].parse().ok();
        let year = text[..4].parse().ok().filter(|&year| year > 0)?;
        let date = NaiveDate::from_ymd_opt(year, pair(5)?, pair(8)?)?;
        let moment = date.and_hms_opt(pair(11)?, pair(14)?, pair(17)?)?;
        Some(Self(moment.and_utc().timestamp()))
    }

    /// Writes `YYYY-MM-DDTHH:MM:SSZ`, if the year has four digits.
    pub(crate) fn to_exact(self) -> Option<String> {
        let t = DateTime::from_timestamp(self.0, 0).filter(|t| (1..=9999).contains(&t.year()))?;
        let year = t.year().unsigned_abs();
        let pairs = [year / 100, year % 100, t.month(), t.day(), t.hour(), t.minute(), t.second()];
        let mut text = *SHAPE;
        for (pair, at) in pairs.into_iter().zip([0, 2, 5, 8, 11, 14, 17]) {
            text[at] += (pair / 10) as u8;
            text[at + 1] += (pair % 10) as u8;
        }
        str::from_utf8(&text).ok().map(String::from)
    }

    /// Reads RFC 3339 with fractions rounded up, so that `from <= t < until` gives the same
    /// answer for a whole second `t` as the unrounded bounds would.
    pub(crate) fn parse_bound(text: &str) -> Result<Self, TimeError> {
        let moment = DateTime::parse_from_rfc3339(text).map_err(|_| TimeError(text.into()))?;
        Ok(Self(moment.timestamp() + i64::from(moment.timestamp_subsec_nanos() > 0)))
    }
}

/// Reads RFC 3339, in any offset. Fractions of a second are dropped.
impl FromStr for UnixTime {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        let moment = DateTime::parse_from_rfc3339(text).map_err(|_| TimeError(text.into()))?;
        Ok(Self(moment.timestamp()))
    }
}

impl fmt::Display for UnixTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_exact() {
            Some(text) => f.write_str(&text),
            None => write!(f, "{} seconds from 1970", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_written_as_chrono_writes_them() {
        let (first, last) = (-62_135_596_800, 253_402_300_799);
        for seconds in (first..last).step_by(31_415_927).chain([last]) {
            let plain = DateTime::from_timestamp(seconds, 0).unwrap().format("%FT%TZ").to_string();
            assert_eq!(UnixTime(seconds).to_string(), plain);
            assert_eq!(UnixTime::parse_exact(&plain), Some(UnixTime(seconds)));
        }
        assert_eq!([first - 1, last + 1].map(|seconds| UnixTime(seconds).to_exact()), [None, None]);
    }
}
