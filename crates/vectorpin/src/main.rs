//! The `vectorpin` program: arguments, files and exit codes around the Pinproof crates.

mod allocator;
mod args;
mod causes;
mod commands;
mod config;
mod domain;
mod files;
mod keys;
mod location;
mod memory;
mod output;
mod progress;
mod seal_args;

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser, Subcommand};
use pinproof_cli::{arguments, completions};

use crate::commands::{
    anchor, audit, copy, delete, ingest, inspect, keygen, pin, prove, quarantine, reference,
    restore, seal, search, sign, verify_pin, verify_report,
};

/// Sign embeddings at ingest, and verify them on read.
#[derive(Parser)]
#[command(name = "vectorpin", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Keygen(keygen::Args),
    Ingest(ingest::Args),
    Sign(sign::Args),
    Delete(delete::Args),
    Audit(audit::Args),
    Search(search::Args),
    Copy(copy::Args),
    Seal(seal::Args),
    Anchor(anchor::Args),
    Quarantine(quarantine::Args),
    Restore(restore::Args),
    Prove(prove::Args),
    VerifyReport(verify_report::Args),
    Pin(pin::Args),
    VerifyPin(verify_pin::Args),
    Inspect(inspect::Args),
    Completions(completions::Args),
    #[command(flatten)]
    Reference(reference::Audit),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Success,
    Findings,
}

impl Outcome {
    fn success_if(condition: bool) -> Self {
        if condition { Self::Success } else { Self::Findings }
    }
}

impl Command {
    /// The exit codes for findings and for an error. The commands on single files follow the
    /// reference's `verify-pin`, which has the two the other way round.
    fn exit_codes(&self) -> (u8, u8) {
        match self {
            Self::Keygen(_) | Self::Pin(_) | Self::VerifyPin(_) | Self::Inspect(_) => (2, 1),
            _ => (1, 2),
        }
    }

    fn run(self) -> Result<Outcome> {
        let runtime = tokio::runtime::Runtime::new;
        match self {
            Self::Keygen(args) => keygen::run(&args),
            Self::Completions(args) => Ok(args.run::<Cli>().map(|()| Outcome::Success)?),
            Self::Pin(args) => pin::run(&args),
            Self::Prove(args) => prove::run(&args),
            Self::Inspect(args) => inspect::run(&args),
            Self::Ingest(args) => runtime()?.block_on(ingest::run(&args)),
            Self::Sign(args) => runtime()?.block_on(sign::run(&args)),
            Self::Delete(args) => runtime()?.block_on(delete::run(&args)),
            Self::Anchor(args) => runtime()?.block_on(anchor::run(&args)),
            Self::Quarantine(args) => runtime()?.block_on(quarantine::run(&args)),
            Self::Restore(args) => runtime()?.block_on(restore::run(&args)),
            Self::Audit(args) => runtime()?.block_on(audit::run(&args)),
            Self::Search(args) => runtime()?.block_on(search::run(&args)),
            Self::Copy(args) => runtime()?.block_on(copy::run(&args)),
            Self::Seal(args) => runtime()?.block_on(seal::run(&args)),
            Self::VerifyPin(args) => runtime()?.block_on(verify_pin::run(&args)),
            Self::VerifyReport(args) => runtime()?.block_on(verify_report::run(&args)),
            Self::Reference(audit) => runtime()?.block_on(reference::run(audit)),
        }
    }
}

fn main() -> ExitCode {
    allocator::reuse_large_buffers();
    let command = match config::with_settings(Cli::command(), std::env::args_os().collect()) {
        Ok(all) => arguments::parse_from::<Cli>(all, 2).command,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            return 2.into();
        }
    };
    let (on_findings, on_error) = command.exit_codes();
    // The libraries that decode stored files can panic on a damaged one. That ends as an error like
    // any other, and the panic's own text, which may quote the file, is not printed raw.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|wanted| wanted == "0") {
        panic::set_hook(Box::new(|_| {}));
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| command.run())).unwrap_or_else(|_| {
        Err(anyhow!("gave up, perhaps on a damaged file; RUST_BACKTRACE=1 shows where"))
    });
    match outcome {
        Ok(Outcome::Success) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => on_findings.into(),
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            if let Some(hint) = error.downcast_ref().and_then(causes::hint) {
                output::note(format_args!("hint: {hint}"));
            }
            on_error.into()
        }
    }
}
