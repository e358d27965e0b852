//! Seals, and audits in parts.

use pinproof_bindings::{seal_writer, seals};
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
    fn open(py: Python<'_>, path: &str, state: Option<&str>, remembers: bool) -> PyResult<Self> {
        raise(py.detach(|| seals::Seal::open(path, state, remembers))).map(Self)
    }

    #[staticmethod]
    fn create(
        py: Python<'_>,
        path: &str,
        sealer: &Signer,
        collection: &str,
        covers_text: bool,
    ) -> PyResult<()> {
        raise(py.detach(|| seals::Seal::create(path, &sealer.0, collection, covers_text)))
    }

    fn document(&self, py: Python<'_>) -> PyResult<String> {
        raise(py.detach(|| self.0.document()))
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<Self> {
        raise(py.detach(|| self.0.checkpoint())).map(Self)
    }

    fn shortfall(
        &self,
        py: Python<'_>,
        keys: &Verifier,
        options: &str,
        wanted: u64,
        found: u64,
    ) -> PyResult<Option<String>> {
        raise(py.detach(|| self.0.shortfall(&keys.0, options, wanted, found)))
    }

    fn try_write(
        &self,
        py: Python<'_>,
        sealer: &Signer,
        signer: Option<&Signer>,
        keys: &Verifier,
        options: &str,
    ) -> PyResult<Option<SealWriter>> {
        let signers = (&sealer.0, signer.map(|signer| &signer.0));
        let open = || seal_writer::SealWriter::try_open(&self.0, signers, &keys.0, options);
        Ok(raise(py.detach(open))?.map(SealWriter))
    }

    fn prove(&self, py: Python<'_>, id: &str) -> PyResult<String> {
        raise(py.detach(|| self.0.prove(id)))
    }
}

#[pyclass(frozen, module = "pinproof._native")]
pub(crate) struct SealWriter(seal_writer::SealWriter);

#[pymethods]
impl SealWriter {
    fn unfinished(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        raise(py.detach(|| self.0.unfinished()))
    }

    fn settle(&self, py: Python<'_>, rows: Option<Rows<'_>>, options: &str) -> PyResult<()> {
        let rows = rows.map(|rows| rows.read()).transpose()?;
        raise(py.detach(|| self.0.settle(rows, options)))
    }

    fn intend(
        &self,
        py: Python<'_>,
        rows: Rows<'_>,
        pins: Vec<String>,
        options: &str,
    ) -> PyResult<()> {
        let rows = rows.read()?;
        raise(py.detach(|| self.0.intend(rows, &pins, options)))
    }

    fn intend_delete(&self, py: Python<'_>, ids: Vec<String>) -> PyResult<()> {
        raise(py.detach(|| self.0.intend_delete(ids)))
    }

    fn intend_clear(&self, py: Python<'_>) -> PyResult<()> {
        raise(py.detach(|| self.0.intend_clear()))
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        raise(py.detach(|| self.0.commit()))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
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
