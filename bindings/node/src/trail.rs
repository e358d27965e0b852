//! Trails, and signed tool schemas.

use std::sync::Arc;

use napi::bindgen_prelude::{Buffer, Either, PromiseRaw};
use napi::{Env, Result};
use napi_derive::napi;
use pinproof_bindings::{schemas, trail};

use crate::{AgentVerifier, Verifier, spawn_promise, throw};

/// Its calls are synchronous, so that records keep the order in which they were made.
#[napi]
pub struct Recorder(trail::Recorder);

#[napi]
impl Recorder {
    #[napi(constructor, catch_unwind)]
    pub fn new(path: String, key: Buffer, options: String) -> Result<Self> {
        throw(trail::Recorder::open(path.as_ref(), &key, &options)).map(Self)
    }

    #[napi(catch_unwind)]
    pub fn record(&self, kind: String, payload: String, answers: Option<u32>) -> Result<u32> {
        throw(self.0.record(&kind, &payload, answers))
    }

    #[napi(catch_unwind)]
    pub fn retrieved(&self, chunks: String) -> Result<u32> {
        throw(self.0.retrieved(&chunks))
    }

    #[napi(catch_unwind)]
    pub fn rotate(&self, key: Buffer) -> Result<u32> {
        throw(self.0.rotate(&key))
    }

    #[napi(catch_unwind)]
    pub fn checkpoint(&self) -> Result<String> {
        throw(self.0.checkpoint())
    }

    #[napi(catch_unwind)]
    pub fn close(&self, final_output: Option<String>) -> Result<String> {
        throw(self.0.close(final_output.as_deref()))
    }

    #[napi(catch_unwind)]
    pub fn abandon(&self) {
        self.0.abandon();
    }
}

#[napi(catch_unwind)]
pub fn trail_key(key: Option<Buffer>) -> Result<String> {
    throw(trail::key(key.as_deref()))
}

#[napi(catch_unwind)]
pub fn verify_trail<'env>(
    env: &'env Env,
    given: Either<String, Buffer>,
    openings: Option<Buffer>,
    pins: Option<&Verifier>,
    agents: Option<&AgentVerifier>,
    options: String,
) -> Result<PromiseRaw<'env, String>> {
    let (pins, agents) =
        (pins.map(|keys| keys.0.clone()), agents.map(|verifier| verifier.0.clone()));
    let given = match given {
        Either::A(path) => Either::A(path),
        Either::B(file) => Either::B((file.to_vec(), openings.map(|file| file.to_vec()))),
    };
    spawn_promise(env, move || {
        let given = match &given {
            Either::A(path) => trail::Given::Path(path.as_ref()),
            Either::B((file, openings)) => trail::Given::Contents(file, openings.as_deref()),
        };
        trail::verify(given, pins.as_ref(), agents.as_deref(), &options)
    })
}

#[napi]
pub struct SchemaVerifier(Arc<schemas::Verifier>);

#[napi]
impl SchemaVerifier {
    #[napi(constructor, catch_unwind)]
    pub fn new(bundle: Option<Buffer>, options: String) -> Result<Self> {
        throw(schemas::Verifier::new(bundle.as_deref(), &options)).map(Arc::new).map(Self)
    }

    #[napi(catch_unwind)]
    pub fn verify_schema<'env>(
        &self,
        env: &'env Env,
        file: Buffer,
        expectation: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let (verifier, file) = (self.0.clone(), file.to_vec());
        spawn_promise(env, move || verifier.verify_schema(&file, &expectation))
    }

    #[napi(catch_unwind)]
    pub fn verify_skill<'env>(
        &self,
        env: &'env Env,
        folder: String,
        expectation: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let verifier = self.0.clone();
        spawn_promise(env, move || verifier.verify_skill(folder.as_ref(), &expectation))
    }
}

#[napi(catch_unwind)]
pub fn schema_key(key: Option<Buffer>) -> Result<String> {
    throw(schemas::key(key.as_deref()))
}

#[napi(catch_unwind)]
pub fn sign_schema(schema: Buffer, key: Buffer, options: String) -> Result<String> {
    throw(schemas::sign_schema(&schema, &key, &options))
}

#[napi(catch_unwind)]
pub fn sign_skill(folder: String, key: Buffer, options: String) -> Result<()> {
    throw(schemas::sign_skill(folder.as_ref(), &key, &options))
}
