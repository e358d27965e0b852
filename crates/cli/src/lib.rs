//! What Pinproof's programs share. It is not a public API.

pub mod arguments;
pub mod completions;
pub mod files;
#[cfg(feature = "server")]
pub mod guard;
#[cfg(feature = "server")]
pub mod listener;
pub mod output;
#[cfg(feature = "verifier")]
pub mod policy;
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

/// Runs a program's work to its end, and prints its error.
#[cfg(feature = "verifier")]
pub fn run_async(
    work: impl Future<Output = Result<std::process::ExitCode>>,
) -> std::process::ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(work);
        // A look-up that timed out may still be blocking its thread.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        std::process::ExitCode::FAILURE
    })
}

/// Bytes from the system's secure source of randomness.
pub fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes)
        .map_err(|error| anyhow!("the system gave no randomness: {error}"))?;
    Ok(bytes)
}
