//! Trails, and signed tool schemas.

use std::path::PathBuf;

use pinproof_bindings::{schemas, trail};
use pyo3::prelude::*;

use crate::columns::Text;
use crate::{AgentVerifier, Verifier, raise};

#[pyclass(frozen, module = "pinproof._native")]
pub struct Recorder(trail::Recorder);

#[pymethods]
impl Recorder {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, key: Text<'_>, options: &str) -> PyResult<Self> {
        let key = key.bytes();
        raise(py.detach(|| trail::Recorder::open(&path, key, options))).map(Self)
    }

    fn record(
        &self,
        py: Python<'_>,
        kind: &str,
        payload: &str,
        answers: Option<u32>,
    ) -> PyResult<u32> {
        raise(py.detach(|| self.0.record(kind, payload, answers)))
    }

    fn retrieved(&self, py: Python<'_>, chunks: &str) -> PyResult<u32> {
        raise(py.detach(|| self.0.retrieved(chunks)))
    }

    fn rotate(&self, py: Python<'_>, key: Text<'_>) -> PyResult<u32> {
        let key = key.bytes();
        raise(py.detach(|| self.0.rotate(key)))
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<String> {
        raise(py.detach(|| self.0.checkpoint()))
    }

    fn close(&self, py: Python<'_>, final_output: Option<&str>) -> PyResult<String> {
        raise(py.detach(|| self.0.close(final_output)))
    }

    fn abandon(&self, py: Python<'_>) {
        py.detach(|| self.0.abandon());
    }
}

#[pyfunction]
pub fn trail_key(key: Option<Text<'_>>) -> PyResult<String> {
    raise(trail::key(key.as_ref().map(Text::bytes)))
}

#[pyfunction]
pub fn verify_trail(
    py: Python<'_>,
    path: PathBuf,
    pins: Option<&Verifier>,
    agents: Option<&AgentVerifier>,
    options: &str,
) -> PyResult<String> {
    raise(py.detach(|| {
        let given = trail::Given::Path(&path);
        trail::verify(given, pins.map(|keys| &keys.0), agents.map(|verifier| &verifier.0), options)
    }))
}

#[pyclass(frozen, module = "pinproof._native")]
pub struct SchemaVerifier(schemas::Verifier);

#[pymethods]
impl SchemaVerifier {
    #[new]
    fn new(bundle: Option<Text<'_>>, options: &str) -> PyResult<Self> {
        raise(schemas::Verifier::new(bundle.as_ref().map(Text::bytes), options)).map(Self)
    }

    fn verify_schema(&self, py: Python<'_>, file: Text<'_>, expectation: &str) -> PyResult<String> {
        let file = file.bytes();
        raise(py.detach(|| self.0.verify_schema(file, expectation)))
    }

    fn verify_skill(&self, py: Python<'_>, folder: PathBuf, expectation: &str) -> PyResult<String> {
        raise(py.detach(|| self.0.verify_skill(&folder, expectation)))
    }
}

#[pyfunction]
pub fn schema_key(key: Option<Text<'_>>) -> PyResult<String> {
    raise(schemas::key(key.as_ref().map(Text::bytes)))
}

#[pyfunction]
pub fn sign_schema(schema: Text<'_>, key: Text<'_>, options: &str) -> PyResult<String> {
    raise(schemas::sign_schema(schema.bytes(), key.bytes(), options))
}

#[pyfunction]
pub fn sign_skill(py: Python<'_>, folder: PathBuf, key: Text<'_>, options: &str) -> PyResult<()> {
    let key = key.bytes();
    raise(py.detach(|| schemas::sign_skill(&folder, key, options)))
}
