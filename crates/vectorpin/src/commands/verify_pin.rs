use std::path::PathBuf;

use anyhow::{Context, Result};
use pinproof_cli::files::read;
use pinproof_core::encoding::Printable;
use pinproof_core::seal::Proof;
use pinproof_core::vector::{Binding, Dtype, Expected, Pin, RowHash, Scope, Vector, Verifier};
use pinproof_files::VectorFile;
use pinproof_store::{Error, Fault};

use super::anchor;
use super::pin::Ids;
use crate::output::{note, say};
use crate::seal_args::SealFile;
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
    /// What `vectorpin prove` printed, to show that the row is in the seal
    #[arg(long, value_name = "FILE", requires_all = ["seal", "vector"])]
    proof: Option<PathBuf>,
    #[command(flatten)]
    seal: SealFile,
    #[command(flatten)]
    anchor: anchor::Check,
    #[command(flatten)]
    trust: args::Trust,
    #[command(flatten)]
    ids: Ids,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let verifier = args.trust.verifier().await?;
    let pin = files::read_pin(&args.pin)?;
    let source = args.source.as_deref().map(files::read_source).transpose()?;
    let vector = args.vector.as_ref().map(VectorFile::read).transpose()?;

    let mut expected = Expected::signature_only();
    if let Some(source) = &source {
        expected = expected.source(source);
    }
    let dtype = Pin::parse(&pin).map_or(Dtype::F32, |pin| pin.dtype());
    let vector = vector.as_ref().map(|vector| vector.floats(dtype).as_vector());
    if let Some(vector) = vector {
        expected = expected.vector(vector);
    }
    if let Some(model) = &args.model {
        expected = expected.model(model);
    }
    for (scope, id) in args.ids.given() {
        expected = expected.binding(scope, Binding::Exactly(id));
    }

    let fault = match verifier.verify(&pin, &expected) {
        Ok(verified) => args.check_seal(&verifier, verified.pin(), vector, source.as_deref())?,
        Err(rejection) => Some(rejection.into()),
    };
    if let Some(fault) = fault {
        note(format_args!("FAIL [{}] {fault}", fault.code().to_lowercase()));
        return Ok(Outcome::Findings);
    }
    say("OK")?;
    for (flag, is_given) in [("source", source.is_some()), ("vector", vector.is_some())] {
        if !is_given {
            note(format_args!("note: the {flag} was not checked; give --{flag}"));
        }
    }
    Ok(Outcome::Success)
}

impl Args {
    /// Why the row is not in the seal, if there is one and it is not.
    fn check_seal(
        &self,
        verifier: &Verifier,
        pin: &Pin,
        vector: Option<Vector<'_>>,
        text: Option<&str>,
    ) -> Result<Option<Fault>> {
        let Some(sealed) = self.seal.open(None)? else { return Ok(None) };
        let (proof, vector) = self.proof.as_deref().zip(vector).context("--seal needs --proof")?;
        let given = |scope| self.ids.given().find(|&(other, _)| other == scope).map(|(_, id)| id);
        let collection = given(Scope::Collection).or(pin.extra().binding(Scope::Collection));
        let mut accepted = None;
        let mut check = |proof: &[u8]| {
            let seal =
                sealed.verify(verifier, collection.unwrap_or(sealed.newest()?.collection()))?;
            let (proof, covers_text) = (Proof::parse(proof)?, seal.seal().covers_text());
            let (id, sealed) = proof.verify(&seal)?;
            let text = covers_text.then(|| text.ok_or(Error::SealCovers("source"))).transpose()?;
            // This command is given no other field of the row, so it can only repeat the pin.
            let fields = Vec::from_iter(
                pin.extra().covered().filter_map(|name| pin.extra().field_digest(name)),
            );
            if RowHash::of(pin, vector, text, &fields) != sealed {
                let is_for_other = pin.extra().binding(Scope::Record).is_some_and(|own| own != id);
                return Ok(Some(if is_for_other { Fault::Unproved } else { Fault::RowReplaced }));
            }
            let (id, sequence) = (Printable::quoted(id), seal.seal().sequence());
            let unchecked = if fields.is_empty() && pin.extra().coverage().is_none() {
                ""
            } else {
                "; its other fields were not checked"
            };
            note(format_args!("note: this is the row {id} of seal {sequence}{unchecked}"));
            accepted = Some(seal.seal().clone());
            Ok(None)
        };
        let fault = match check(&read(proof, Proof::MAX_BYTES)?) {
            Err(Error::Seal(rejection)) => Some(Fault::Seal(rejection)),
            outcome => outcome?,
        };
        let anchored = self.anchor.run(&self.seal, accepted.as_ref())?;
        anchored.iter().flatten().for_each(|anchored| note(format_args!("note: {anchored}")));
        Ok(fault.or(anchored.and_then(Result::err)))
    }
}
