//! Seals, and audits in parts.

use pinproof_bindings::seals;
use pyo3::prelude::*;

use crate::columns::Text;
use crate::{Rows, Signer, Verifier, raise};

#[pyclass(frozen, module = "pinproof._native")]
pub(crate) struct Seal(pub(crate) seals::Seal);

#[pymethods]
impl Seal {
    #[new]
    fn new(
        seal: Text<'_>,
        list: Option<Text<'_>>,
        proofs: Vec<Text<'_>>,
        state: Option<&str>,
    ) -> Self {
        let proofs: Vec<_> = proofs.iter().map(Text::bytes).collect();
        Self(seals::Seal::new(seal.bytes(), list.as_ref().map(Text::bytes), &proofs, state))
    }

    #[staticmethod]
    fn open(path: &str, state: Option<&str>, remembers: bool) -> PyResult<Self> {
        raise(seals::Seal::open(path, state, remembers)).map(Self)
    }

    fn document(&self) -> PyResult<String> {
        raise(self.0.document())
    }

    fn prove(&self, py: Python<'_>, id: &str) -> PyResult<String> {
        raise(py.detach(|| self.0.prove(id)))
    }
}

#[pyclass(frozen, module = "pinproof._native")]
pub(crate) struct Parts(seals::Parts);

#[pymethods]
impl Parts {
    #[new]
    fn new(keys: &Verifier, seal: Option<&Seal>, policy: &str, table: &str) -> PyResult<Self> {
        raise(seals::Parts::new(&keys.0, seal.map(|seal| &seal.0), policy, table)).map(Self)
    }

    fn judge(&self, py: Python<'_>, start: u64, rows: Rows<'_>) -> PyResult<Vec<u8>> {
        let rows = rows.read()?;
        raise(py.detach(|| self.0.judge(start, rows)))
    }

    fn merge(&self, py: Python<'_>, sealer: Option<&Signer>, options: &str) -> PyResult<Merge> {
        raise(py.detach(|| self.0.merge(sealer.map(|signer| (&signer.0, options))))).map(Merge)
    }
}

#[pyclass(frozen, module = "pinproof._native")]
pub(crate) struct Merge(seals::Merge);

#[pymethods]
impl Merge {
    fn add(&self, py: Python<'_>, part: &[u8]) -> PyResult<()> {
        raise(py.detach(|| self.0.add(part)))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<String> {
        raise(py.detach(|| self.0.finish()))
    }
}
