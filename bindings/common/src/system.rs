//! The clock and randomness.

use pinproof_core::UnixTime;
use zeroize::Zeroizing;

use crate::{Failure, Outcome};

/// `given`, in seconds since 1970, or else the system's clock.
pub(crate) fn time(given: Option<i64>) -> UnixTime {
    given.map_or_else(pinproof_io::now, UnixTime::from_seconds)
}

pub(crate) fn random<const N: usize>() -> Outcome<Zeroizing<[u8; N]>> {
    pinproof_io::random().map_err(Failure::system)
}
