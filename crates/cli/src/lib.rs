//! What Pinproof's programs share. It is not a public API.

pub mod arguments;
pub mod completions;
#[cfg(feature = "verifier")]
pub mod demands;
pub mod files;
pub mod output;
pub mod secret;
#[cfg(feature = "verifier")]
pub mod sources;
pub mod vector_keys;

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow};
use pinproof_core::UnixTime;
use zeroize::Zeroizing;

/// The system's clock.
pub fn now() -> Result<UnixTime> {
    let elapsed =
        SystemTime::now().duration_since(UNIX_EPOCH).context("the clock is before 1970")?;
    Ok(UnixTime::from_seconds(elapsed.as_secs().try_into()?))
}

/// Bytes from the system's secure source of randomness.
pub fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes)
        .map_err(|error| anyhow!("the system gave no randomness: {error}"))?;
    Ok(bytes)
}
