//! Making and checking pins, one or many at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use pinproof_core::UnixTime;
use pinproof_core::vector::{
    Authentic, Binding, Expected, Extra, Pin, Pinner, Scope, SignError, Vector,
};
use pinproof_store::Fault;
use serde::Deserialize;

use crate::keys::Keys;
use crate::signer::Signer;
use crate::{Failure, Outcome, cores, options, time};

/// One value for each row of a batch. `None` is a null, which never passes for "not asked".
pub type Column<T> = Vec<Option<T>>;

/// The columns of a batch. Those that are left out are not checked.
#[derive(Default)]
pub struct Batch<'a> {
    /// The texts. Bytes that are not UTF-8 count as null.
    pub sources: Option<Column<&'a [u8]>>,
    /// The embeddings.
    pub vectors: Option<Column<Vector<'a>>>,
    /// The ids of the rows.
    pub record_ids: Option<Column<&'a [u8]>>,
}

impl<'a> Batch<'a> {
    fn check_length(&self, rows: usize) -> Outcome<()> {
        let lengths = [
            ("sources", self.sources.as_ref().map(Vec::len)),
            ("vectors", self.vectors.as_ref().map(Vec::len)),
            ("record ids", self.record_ids.as_ref().map(Vec::len)),
        ];
        match lengths.into_iter().find(|(_, length)| length.is_some_and(|length| length != rows)) {
            Some((name, Some(length))) => {
                Err(Failure::argument(format!("there are {length} {name} for {rows} rows")))
            }
            _ => Ok(()),
        }
    }

    fn source(&self, row: usize) -> Result<Option<&'a str>, Fault> {
        self.sources.as_ref().map(|all| text(all[row]).ok_or(Fault::SourceMissing)).transpose()
    }

    fn vector(&self, row: usize) -> Result<Option<Vector<'a>>, Fault> {
        self.vectors.as_ref().map(|all| all[row].ok_or(Fault::VectorMissing)).transpose()
    }

    fn record_id(&self, row: usize) -> Result<Option<&'a str>, Fault> {
        self.record_ids.as_ref().map(|all| text(all[row]).ok_or(Fault::IdMissing)).transpose()
    }
}

pub(crate) fn text(bytes: Option<&[u8]>) -> Option<&str> {
    str::from_utf8(bytes?).ok()
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(fault.code(), fault)
    }
}

/// The bytes that a stored pin's signature is over, once it is known to be well formed.
pub fn signed_bytes(pin: &[u8]) -> Outcome<Vec<u8>> {
    Ok(Pin::parse(pin).map_err(Fault::from)?.signed_bytes())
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectations {
    model: Option<String>,
    collection_id: Option<String>,
    tenant_id: Option<String>,
}

impl Keys {
    /// What is wrong with each row, if anything.
    pub fn verify(
        &self,
        pins: &Column<&[u8]>,
        batch: &Batch<'_>,
        expectations_json: &str,
    ) -> Outcome<Vec<Option<Failure>>> {
        let settings: Expectations = options(expectations_json)?;
        batch.check_length(pins.len())?;
        let verifier = self.current()?;
        let judge = |rows: Range<usize>| {
            let mut authentic =
                verifier.authenticate(pins[rows.clone()].iter().flatten().copied()).into_iter();
            let mut verdict = |row: usize| {
                let pin = pins[row].and_then(|_| authentic.next()).ok_or(Fault::Unpinned)?;
                check_row(pin?, &settings, batch, row)
            };
            rows.map(|row| verdict(row).err().map(Failure::from)).collect()
        };
        Ok(cores::map(pins.len(), judge))
    }
}

fn check_row(
    pin: Authentic,
    settings: &Expectations,
    batch: &Batch<'_>,
    row: usize,
) -> Result<(), Fault> {
    let expected =
        batch.vector(row)?.into_iter().fold(Expected::signature_only(), Expected::vector);
    let expected = batch.source(row)?.into_iter().fold(expected, Expected::source);
    let mut expected = settings.model.as_deref().into_iter().fold(expected, Expected::model);
    for (scope, id) in [
        (Scope::Record, batch.record_id(row)?),
        (Scope::Collection, settings.collection_id.as_deref()),
        (Scope::Tenant, settings.tenant_id.as_deref()),
    ] {
        expected = expected.binding(scope, id.map_or(Binding::Unchecked, Binding::Exactly));
    }
    Ok(pin.check(&expected).map(drop)?)
}
