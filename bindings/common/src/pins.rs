//! Making and checking pins, one or many at a time.

use std::collections::BTreeMap;

use pinproof_core::UnixTime;
use pinproof_core::vector::{Extra, Pinner, Scope, SignError, Vector};
use pinproof_store::Fault;
use serde::Deserialize;

use crate::keys::Keys;
use crate::portable::pins::Expectations;
pub use crate::portable::pins::{Batch, Column, signed_bytes};
use crate::signer::Signer;
use crate::{Failure, Outcome, cores, options, time};

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(fault.code(), fault)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PinOptions {
    model: String,
    model_hash: Option<String>,
    dtype: Dtype,
    timestamp: Option<i64>,
    extra: Option<BTreeMap<String, String>>,
    collection_id: Option<String>,
    tenant_id: Option<String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
enum Dtype {
    F32,
    F64,
}

impl Signer {
    /// The stored form of a pin for each row, or the first row's reason for having none.
    pub fn pin(&self, batch: &Batch<'_>, options_json: &str) -> Outcome<Vec<String>> {
        let settings: PinOptions = options(options_json)?;
        let rows = batch.sources.as_ref().map_or(0, Vec::len);
        batch.check_length(rows)?;
        let mut pinner = self.pinner(&settings.model, settings.model_hash.as_deref())?;
        if settings.dtype == Dtype::F64 {
            pinner = pinner.always_f64();
        }
        let (now, entries) = (time(settings.timestamp), settings.extra.iter().flatten());
        let extra = entries.fold(Extra::new(), |extra, (key, value)| extra.with(key, value));
        let extra = bind(extra, Scope::Collection, settings.collection_id.as_deref());
        let extra = bind(extra, Scope::Tenant, settings.tenant_id.as_deref());
        let pin = |row| {
            pin_row(&pinner, settings.dtype, batch, row, extra.clone(), now).map_err(|failure| {
                match rows {
                    1 => failure,
                    _ => Failure { message: format!("row {row}: {}", failure.message), ..failure },
                }
            })
        };
        cores::map(rows, |rows| rows.map(pin).collect()).into_iter().collect()
    }
}

fn bind(extra: Extra, scope: Scope, id: Option<&str>) -> Extra {
    id.into_iter().fold(extra, |extra, id| extra.bind(scope, id))
}

fn pin_row(
    pinner: &Pinner,
    dtype: Dtype,
    batch: &Batch<'_>,
    row: usize,
    extra: Extra,
    now: UnixTime,
) -> Outcome<String> {
    let source = batch.source(row)?.ok_or(Fault::SourceMissing)?;
    let mut vector = batch.vector(row)?.ok_or(Fault::VectorMissing)?;
    let narrowed: Vec<f32>;
    if dtype == Dtype::F32 && matches!(vector, Vector::F64(_)) {
        narrowed = vector.widened().map(|x| x as f32).collect();
        vector = Vector::F32(&narrowed);
    }
    match pinner.pin(source, vector, bind(extra, Scope::Record, batch.record_id(row)?), now) {
        Ok(pin) => Ok(pin.to_json()),
        Err(SignError::Input(problem)) => Err(Failure::argument(problem)),
        Err(other) => Err(Failure::system(other)),
    }
}

impl Keys {
    /// What is wrong with each row, if anything.
    pub fn verify(
        &self,
        pins: &Column<&[u8]>,
        batch: &Batch<'_>,
        expectations_json: &str,
    ) -> Outcome<Vec<Option<Failure>>> {
        let expectations: Expectations = options(expectations_json)?;
        batch.check_length(pins.len())?;
        let verifier = self.current()?;
        let judge =
            |rows| expectations.verify(&verifier, pins, batch, rows).map(Result::err).collect();
        Ok(cores::map(pins.len(), judge))
    }
}
