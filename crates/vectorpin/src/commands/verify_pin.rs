use std::path::PathBuf;

use anyhow::Result;
use pinproof_core::vector::{Binding, Dtype, Expected, Pin};
use pinproof_files::VectorFile;

use super::pin::Ids;
use crate::output::{note, say};
use crate::{Outcome, args, files};

/// Check one pin
///
/// Prints OK and exits 0, or prints FAIL and exits 2. Exits 1 if it could not check.
#[derive(clap::Args)]
pub struct Args {
    /// The pin
    #[arg(long, value_name = "FILE")]
    pin: PathBuf,
    /// The text that it must be for
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// The vector that it must be for, as .npy or a JSON list
    #[arg(long, value_name = "FILE")]
    vector: Option<PathBuf>,
    /// The model that it must name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    trust: args::Trust,
    #[command(flatten)]
    ids: Ids,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let verifier = args.trust.verifier()?;
    let pin = files::read_pin(&args.pin)?;
    let source = args.source.as_deref().map(files::read_source).transpose()?;
    let vector = args.vector.as_ref().map(VectorFile::read).transpose()?;

    let mut expected = Expected::signature_only();
    if let Some(source) = &source {
        expected = expected.source(source);
    }
    if let Some(vector) = &vector {
        let dtype = Pin::parse(&pin).map_or(Dtype::F32, |pin| pin.dtype());
        expected = expected.vector(vector.floats(dtype).as_vector());
    }
    if let Some(model) = &args.model {
        expected = expected.model(model);
    }
    for (scope, id) in args.ids.given() {
        expected = expected.binding(scope, Binding::Exactly(id));
    }

    if let Err(rejection) = verifier.verify(&pin, &expected) {
        note(format_args!("FAIL [{}] {rejection}", rejection.code().to_lowercase()));
        return Ok(Outcome::Findings);
    }
    say("OK")?;
    for (flag, is_given) in [("source", source.is_some()), ("vector", vector.is_some())] {
        if !is_given {
            note(format_args!("note: the {flag} was not checked; give --{flag}"));
        }
    }
    Ok(Outcome::Good)
}
