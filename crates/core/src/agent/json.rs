//! The readers and writers that only AgentPin's documents need.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

use crate::UnixTime;
pub use crate::encoding::DocumentError;
use crate::encoding::Printable;
pub(super) use crate::encoding::document::{Node, parse, parse_file};

/// A time in a document. Fractions count, since they order two lists made in one second.
pub(super) type Timestamp = DateTime<Utc>;

/// `object` less its null members, which stand for what was not given.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

pub(super) fn timestamp(time: UnixTime) -> Timestamp {
    DateTime::from_timestamp(time.seconds(), 0).unwrap_or_default()
}

pub(super) fn unix_time(timestamp: Timestamp) -> UnixTime {
    UnixTime::from_seconds(timestamp.timestamp())
}

pub(super) fn format_timestamp(timestamp: Timestamp) -> String {
    timestamp.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

impl Node<'_> {
    /// A string of at most `limit` characters.
    pub(crate) fn bounded_text(&self, limit: usize) -> Result<String, DocumentError> {
        match self.text()? {
            text if text.chars().count() > limit => {
                Err(self.error(format_args!("over {limit} characters")))
            }
            text => Ok(text.into()),
        }
    }

    pub(crate) fn exactly(&self, wanted: &str) -> Result<(), DocumentError> {
        match self.text()? {
            text if text == wanted => Ok(()),
            text => Err(self.error(format_args!("{}, not \"{wanted}\"", Printable::quoted(text)))),
        }
    }

    /// A time as seconds since 1970.
    pub(crate) fn seconds(&self) -> Result<UnixTime, DocumentError> {
        self.integer(0, i64::MAX).map(UnixTime::from_seconds)
    }

    /// A time in RFC 3339.
    pub(crate) fn timestamp(&self) -> Result<Timestamp, DocumentError> {
        self.parsed::<UnixTime>()?;
        DateTime::parse_from_rfc3339(self.text()?)
            .map(|timestamp| timestamp.to_utc())
            .map_err(|error| self.error(error))
    }
}
