use std::path::PathBuf;

use anyhow::Result;
use pinproof_store::Error;

use crate::Outcome;
use crate::output::{note, say_json};

/// Print a proof that one row is in a seal, for `verify-pin --seal --proof`
///
/// It reads the seal's index, and shows nothing of the other rows. Exits 0, or 1 if the seal does not
/// have the row, and 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    /// The seal
    #[arg(long, value_name = "FILE")]
    seal: PathBuf,
    /// The row's id
    #[arg(long, visible_alias = "id", value_name = "ID")]
    record_id: String,
}

pub fn run(args: &Args) -> Result<Outcome> {
    match crate::seal_args::open(&args.seal)?.prove(&args.record_id) {
        Err(absent @ Error::NotSealed(_)) => {
            note(format_args!("FAIL {absent}"));
            Ok(Outcome::Findings)
        }
        proof => Ok(say_json(&proof?.to_json()).map(|()| Outcome::Success)?),
    }
}
