//! The ASGI middleware's guard, and the `httpx` client's presenter.

use pinproof_bindings::Failure;
use pinproof_bindings::middleware::{self, Received};
use pyo3::prelude::*;

use crate::columns::Text;
use crate::{AgentVerifier, raise};

#[pyclass(frozen, module = "pinproof._native")]
pub struct Guard(middleware::Guard);

#[pymethods]
impl Guard {
    #[new]
    fn new(verifier: &AgentVerifier, rules: &str) -> PyResult<Self> {
        raise(middleware::Guard::new(&verifier.0, rules)).map(Self)
    }

    /// The verdict goes to `future`, a `concurrent.futures.Future`.
    #[allow(clippy::too_many_arguments, reason = "they are the parts of a request")]
    fn admit(
        &self,
        method: String,
        target: &[u8],
        root: String,
        headers: Vec<(Vec<u8>, Vec<u8>)>,
        peer: Option<String>,
        body: Option<&[u8]>,
        future: Py<PyAny>,
    ) -> PyResult<()> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = headers.into_iter().map(|(name, value)| (text(&name), value)).collect();
        let body = body.map(<[u8]>::to_vec);
        let received = Received { method, target: text(target), root, headers, peer, body };
        raise(self.0.admit_in_background(received, move |verdict| {
            // Nobody is waiting once the interpreter is shutting down.
            Python::try_attach(|py| match raise(verdict) {
                Ok(verdict) => drop(future.call_method1(py, "set_result", (verdict,))),
                Err(error) => drop(future.call_method1(py, "set_exception", (error,))),
            });
        }))
    }
}

#[pyclass(frozen, module = "pinproof._native")]
pub struct Presenter(middleware::Presenter);

#[pymethods]
impl Presenter {
    #[new]
    fn new(
        origin: &str,
        source: Py<PyAny>,
        key: Option<Text<'_>>,
        options: &str,
    ) -> PyResult<Self> {
        let source = move || Ok(Python::attach(|py| source.call0(py)?.extract::<String>(py))?);
        raise(middleware::Presenter::new(origin, source, key.as_ref().map(Text::bytes), options))
            .map(Self)
    }

    fn headers(
        &self,
        method: &str,
        url: &str,
        body: &[u8],
    ) -> PyResult<Vec<(&'static str, String)>> {
        // The caller's own exception is raised as it was.
        raise(self.0.headers(method, url, body))?.or_else(|error| match error.downcast::<PyErr>() {
            Ok(error) => Err(*error),
            Err(error) => raise(Err(Failure::system(error))),
        })
    }

    fn forget(&self) {
        self.0.forget();
    }
}
