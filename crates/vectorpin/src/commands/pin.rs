use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_core::vector::{Dtype, Extra, Scope};
use pinproof_files::{Floats, VectorFile};

use crate::output::say;
use crate::{Outcome, args, files};

/// Sign one text and its vector, and print the pin
#[derive(clap::Args)]
pub struct Args {
    /// The text, in UTF-8. Every byte is signed, line ends included
    #[arg(long, value_name = "FILE")]
    source: PathBuf,
    /// The vector, as .npy or a JSON list
    #[arg(long, value_name = "FILE")]
    vector: PathBuf,
    /// Convert the vector to this type first [default: f32, unless a .npy file would lose bits]
    #[arg(long)]
    dtype: Option<FloatType>,
    #[command(flatten)]
    ids: Ids,
    #[command(flatten)]
    signer: args::Signer,
}

#[derive(Clone, Copy, ValueEnum)]
enum FloatType {
    F32,
    F64,
}

/// Where one pin belongs.
#[derive(clap::Args)]
#[command(next_help_heading = "Bindings")]
pub struct Ids {
    /// The record that the pin is bound to
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    record_id: Option<String>,
    /// The collection that the pin is bound to
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    collection_id: Option<String>,
    /// The tenant that the pin is bound to
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    tenant_id: Option<String>,
}

impl Ids {
    pub fn given(&self) -> impl Iterator<Item = (Scope, &str)> {
        let ids = [&self.record_id, &self.collection_id, &self.tenant_id];
        let scopes = [Scope::Record, Scope::Collection, Scope::Tenant];
        scopes.into_iter().zip(ids).filter_map(|(scope, id)| Some((scope, id.as_deref()?)))
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (pinner, file) = (args.signer.pinner()?, VectorFile::read(&args.vector)?);
    let (pinner, vector) = match args.dtype {
        None => (pinner, file.floats(Dtype::F32).clone()),
        Some(FloatType::F32) => (pinner, Floats::F32(file.floats(Dtype::F32).to_f32())),
        Some(FloatType::F64) => (pinner.always_f64(), file.floats(Dtype::F64).clone()),
    };
    let extra = args.ids.given().fold(Extra::new(), |extra, (scope, id)| extra.bind(scope, id));
    let source = files::read_source(&args.source)?;
    let pin = pinner.pin(&source, vector.as_vector(), extra, args.signer.now())?;
    say(pin.to_json())?;
    Ok(Outcome::Success)
}
