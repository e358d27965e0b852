//! What Pinproof's programs share. It is not a public API.

pub mod anchor;
pub mod arguments;
#[cfg(feature = "server")]
mod certificate;
pub mod completions;
pub mod files;
#[cfg(feature = "server")]
pub mod guard;
#[cfg(feature = "server")]
pub mod listener;
pub mod output;
pub mod pins;
#[cfg(feature = "verifier")]
pub mod policy;
#[cfg(feature = "verifier")]
pub mod sources;
pub mod vector_keys;

/// Runs a program's work to its end, and prints its error.
#[cfg(feature = "verifier")]
pub fn run_async(
    work: impl Future<Output = anyhow::Result<std::process::ExitCode>>,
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
