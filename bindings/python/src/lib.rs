//! `pinproof._native`. It only converts, and lets go of the GIL while Rust works.

mod columns;
mod middleware;
mod seals;
mod trail;

use pinproof_bindings::keys::{KeyEntry, Keys};
use pinproof_bindings::pins::{self, Batch};
use pinproof_bindings::seals::{sign_report, verify_report};
use pinproof_bindings::{Outcome, agent, rows, signer};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::columns::{Floats, Text, Texts, vectors};
use crate::seals::Seal;

pyo3::import_exception!(pinproof._errors, PinproofError);

fn raise<T>(outcome: Outcome<T>) -> PyResult<T> {
    outcome.map_err(|failure| {
        PinproofError::new_err((failure.code, failure.message, failure.unavailable))
    })
}

/// Sources, vectors and record ids.
#[derive(FromPyObject)]
struct Columns<'py>(Option<Texts<'py>>, Option<Vec<Floats<'py>>>, Option<Texts<'py>>);

impl Columns<'_> {
    fn batch(&self) -> PyResult<Batch<'_>> {
        Ok(Batch {
            sources: self.0.as_ref().map(Texts::rows).transpose()?,
            vectors: self.1.as_deref().map(vectors).transpose()?,
            record_ids: self.2.as_ref().map(Texts::rows).transpose()?,
        })
    }
}

#[derive(FromPyObject)]
enum Rows<'py> {
    Ipc(Bound<'py, PyBytes>),
    Cells(String),
    /// Ids, texts, fields, other parts, vectors, and the store's name for the fields.
    Records(Texts<'py>, Texts<'py>, Texts<'py>, Texts<'py>, Vec<Floats<'py>>, String),
}

impl Rows<'_> {
    fn read(&self) -> PyResult<rows::Rows> {
        raise(match self {
            Self::Ipc(stream) => rows::Rows::from_ipc(stream.as_bytes()),
            Self::Cells(json) => rows::Rows::from_cells(json),
            Self::Records(ids, texts, fields, others, floats, root) => rows::Rows::from_records(
                [&ids.rows()?, &texts.rows()?, &fields.rows()?, &others.rows()?],
                &vectors(floats)?,
                root,
            ),
        })
    }
}

#[pyclass(frozen, module = "pinproof._native")]
struct Signer(signer::Signer);

#[pymethods]
impl Signer {
    #[new]
    fn new(key: Option<&[u8]>, key_id: &str) -> PyResult<Self> {
        raise(signer::Signer::new(key, key_id)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, source: &str, key_id: Option<&str>) -> PyResult<Self> {
        raise(py.detach(|| signer::Signer::load(source, key_id))).map(Self)
    }

    #[staticmethod]
    fn with_callback(public_key: &[u8], key_id: &str, callback: Py<PyAny>) -> PyResult<Self> {
        let sign = move |message: &[u8]| {
            let signature =
                Python::attach(|py| callback.call1(py, (message,))?.extract::<Vec<u8>>(py));
            signature.map_err(|error| error.to_string().into())
        };
        raise(signer::Signer::with_callback(public_key, key_id, sign)).map(Self)
    }

    fn key_id(&self) -> &str {
        self.0.key_id()
    }

    fn public_key(&self) -> [u8; 32] {
        self.0.public_key_bytes()
    }

    fn expose_seed(&self) -> PyResult<&[u8]> {
        raise(self.0.expose_seed()).map(|seed| &seed[..])
    }

    fn pin(&self, py: Python<'_>, columns: Columns<'_>, options: &str) -> PyResult<Vec<String>> {
        let batch = columns.batch()?;
        raise(py.detach(|| self.0.pin(&batch, options)))
    }

    fn sign_rows(&self, py: Python<'_>, rows: Rows<'_>, options: &str) -> PyResult<Vec<String>> {
        let rows = rows.read()?;
        raise(py.detach(|| rows.sign(&self.0, options)))
    }

    fn sign_report(&self, report: &str, now: Option<i64>) -> PyResult<String> {
        raise(sign_report(&self.0, report, now))
    }
}

/// A row's position, id, code and detail, and whether it is served.
type Finding = (u64, Option<String>, &'static str, String, bool);

#[pyclass(frozen, module = "pinproof._native")]
struct Verifier(Keys);

#[pymethods]
impl Verifier {
    #[new]
    fn new(ring: Option<Text<'_>>, keys: Vec<KeyEntry>, accepts_v1: bool) -> PyResult<Self> {
        raise(Keys::new(ring.as_ref().map(Text::bytes), &keys, accepts_v1)).map(Self)
    }

    #[staticmethod]
    fn of_domain(
        bundle: Option<Text<'_>>,
        ring: Option<Text<'_>>,
        source: &str,
        options: &str,
    ) -> PyResult<Self> {
        let [bundle, ring] = [&bundle, &ring].map(|file| file.as_ref().map(Text::bytes));
        raise(
            agent::Verifier::new(bundle, ring, source)
                .and_then(|verifier| Keys::of_domain(verifier, options)),
        )
        .map(Self)
    }

    fn check_published(&self, py: Python<'_>, kid: &str) -> PyResult<()> {
        raise(py.detach(|| self.0.check_published(kid)))
    }

    fn jwks(&self, py: Python<'_>) -> PyResult<String> {
        raise(py.detach(|| self.0.jwks()))
    }

    fn verify_report(&self, py: Python<'_>, report: Text<'_>) -> PyResult<String> {
        let report = report.bytes();
        raise(py.detach(|| verify_report(&self.0, report)))
    }

    fn verify(
        &self,
        py: Python<'_>,
        pins: Texts<'_>,
        columns: Columns<'_>,
        options: &str,
    ) -> PyResult<Vec<Option<(&'static str, String)>>> {
        let (pins, batch) = (pins.rows()?, columns.batch()?);
        let failures = raise(py.detach(|| self.0.verify(&pins, &batch, options)))?;
        Ok(failures
            .into_iter()
            .map(|failure| failure.map(|failure| (failure.code, failure.message)))
            .collect())
    }

    fn verify_rows(
        &self,
        py: Python<'_>,
        rows: Rows<'_>,
        seal: Option<&Seal>,
        options: &str,
    ) -> PyResult<Vec<Finding>> {
        let rows = rows.read()?;
        let findings =
            raise(py.detach(|| rows.verify(&self.0, seal.map(|seal| &seal.0), options)))?;
        Ok(findings
            .into_iter()
            .map(|finding| (finding.row, finding.id, finding.code, finding.detail, finding.served))
            .collect())
    }
}

#[pyclass(frozen, module = "pinproof._native")]
struct AgentIssuer(agent::Issuer);

#[pymethods]
impl AgentIssuer {
    #[new]
    fn new(domain: &str, key_id: &str, key: Text<'_>, compat: &str) -> PyResult<Self> {
        raise(agent::Issuer::new(domain, key_id, key.bytes(), compat)).map(Self)
    }

    fn issue(&self, py: Python<'_>, claims: &str) -> PyResult<String> {
        raise(py.detach(|| self.0.issue(claims)))
    }
}

#[pyclass(frozen, module = "pinproof._native")]
struct AgentVerifier(agent::Verifier);

#[pymethods]
impl AgentVerifier {
    #[new]
    fn new(bundle: Option<Text<'_>>, options: &str) -> PyResult<Self> {
        raise(agent::Verifier::new(bundle.as_ref().map(Text::bytes), None, options)).map(Self)
    }

    fn verify(&self, py: Python<'_>, token: Text<'_>, now: Option<i64>) -> PyResult<String> {
        let token = String::from_utf8_lossy(token.bytes());
        raise(py.detach(|| self.0.verify_blocking(&token, now)))
    }
}

#[pyfunction]
fn signed_bytes(pin: Text<'_>) -> PyResult<Vec<u8>> {
    raise(pins::signed_bytes(pin.bytes()))
}

#[pyfunction]
fn as_stored(vector: Vec<f32>, scaling: Option<&str>, is_half: bool) -> PyResult<[Vec<f32>; 2]> {
    raise(rows::as_stored(vector, scaling, is_half))
}

#[pyfunction]
fn settle(fields: &str, store: &str) -> PyResult<String> {
    raise(rows::settle(fields, store))
}

#[pyfunction]
fn read_settings(path: &str) -> PyResult<String> {
    raise(rows::read_settings(path))
}

#[pyfunction]
fn point_id(id: Text<'_>) -> Option<String> {
    rows::point_id(str::from_utf8(id.bytes()).ok()?)
}

#[pyfunction]
fn may(granted: Vec<String>, needed: &str) -> PyResult<bool> {
    raise(agent::may(&granted, needed))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::middleware::{Guard, Presenter};
    #[pymodule_export]
    use super::seals::{Merge, Parts, Seal, SealWriter};
    #[pymodule_export]
    use super::trail::{
        Recorder, SchemaVerifier, schema_key, sign_schema, sign_skill, trail_key, verify_trail,
    };
    #[pymodule_export]
    use super::{
        AgentIssuer, AgentVerifier, Signer, Verifier, as_stored, may, point_id, read_settings,
        settle, signed_bytes,
    };
}
