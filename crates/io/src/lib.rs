//! The plumbing that Pinproof's crates share, so that each piece has one home. It is not a public API.
//!
//! `pinproof-core` is pure. Whatever needs a file, the clock, randomness or TLS gets it here.

mod atomic;
#[cfg(feature = "csv")]
pub mod csv;
pub mod fs;
pub mod net;
pub mod paths;
pub mod state;
#[cfg(feature = "tls")]
pub mod tls;

use std::io::{self, Read};
use std::net::IpAddr;
use std::time::{Duration, UNIX_EPOCH};

use encoding_rs_io::DecodeReaderBytesBuilder;
use pinproof_core::UnixTime;
use zeroize::Zeroizing;

/// The time since 1970. A clock that is earlier reads as 1970, at which nothing is valid.
pub fn since_epoch() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The system's clock, in whole seconds.
pub fn now() -> UnixTime {
    UnixTime::from_seconds(since_epoch().as_secs().try_into().unwrap_or(i64::MAX))
}

/// Bytes from the system's secure source of randomness.
pub fn random<const N: usize>() -> io::Result<Zeroizing<[u8; N]>> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes)
        .map_err(|error| io::Error::other(format!("the system gave no randomness: {error}")))?;
    Ok(bytes)
}

/// Whether `host` is this machine. Other names are not resolved, since the answer could change.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// A stream of text as UTF-8 with no byte order mark. Bytes that are not UTF-8 come through unchanged.
pub fn utf8_reader<R: Read>(text: R) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(text)
}
