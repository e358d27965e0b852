//! The addon behind the package's JavaScript. It only converts.
//!
//! A failure is thrown with its JSON as the message, which `lib/native.js` makes an error of.

#![allow(missing_docs, reason = "the package's own types document its API")]

mod middleware;
mod seals;
pub mod trail;

use std::sync::Arc;

use napi::bindgen_prelude::{Buffer, Either, Float32Array, Float64Array, PromiseRaw, ToNapiValue};
use napi::{Env, Error, Result};
use napi_derive::napi;
use pinproof_bindings::keys::Keys;
use pinproof_bindings::pins::{self, Batch, Column};
use pinproof_bindings::seals::{sign_report, verify_report};
use pinproof_bindings::{Failure, Outcome, agent, rows, signer};
use pinproof_core::vector::Vector;

pub use crate::middleware::Guard;
pub use crate::seals::{Merge, Parts, Seal, SealWriter};

fn throw<T>(outcome: Outcome<T>) -> Result<T> {
    outcome.map_err(|failure| Error::from_reason(serde_json::json!(failure).to_string()))
}

/// Runs `work` off the event loop. A panic rejects the promise.
fn spawn_promise<T: ToNapiValue + Send + 'static>(
    env: &Env,
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Result<PromiseRaw<'_, T>> {
    env.spawn_future(async {
        throw(
            tokio::task::spawn_blocking(work)
                .await
                .unwrap_or_else(|error| Err(Failure::system(error))),
        )
    })
}

type Texts = Vec<Option<Either<String, Buffer>>>;

#[napi(object, object_to_js = false)]
pub struct Columns {
    pub pins: Option<Texts>,
    pub sources: Option<Texts>,
    pub vectors: Option<Vec<Option<Either<Float32Array, Float64Array>>>>,
    pub record_ids: Option<Texts>,
}

/// A copy, since JavaScript may change or detach a buffer while another thread reads it.
struct Owned {
    texts: [Option<Column<Vec<u8>>>; 3],
    vectors: Option<Column<Either<Vec<f32>, Vec<f64>>>>,
}

impl Owned {
    fn new(Columns { pins, sources, vectors, record_ids }: Columns) -> Self {
        let bytes = |text| match text {
            Either::A(text) => String::into_bytes(text),
            Either::B(bytes) => Buffer::into(bytes),
        };
        let floats = |vector: Either<Float32Array, Float64Array>| match vector {
            Either::A(narrow) => Either::A(narrow.to_vec()),
            Either::B(wide) => Either::B(wide.to_vec()),
        };
        Self {
            texts: [pins, sources, record_ids]
                .map(|all| Some(all?.into_iter().map(|text| text.map(bytes)).collect())),
            vectors: vectors.map(|all| all.into_iter().map(|row| row.map(floats)).collect()),
        }
    }

    fn borrow(&self) -> (Column<&[u8]>, Batch<'_>) {
        fn vector(vector: &Either<Vec<f32>, Vec<f64>>) -> Vector<'_> {
            match vector {
                Either::A(narrow) => Vector::F32(narrow),
                Either::B(wide) => Vector::F64(wide),
            }
        }
        let [pins, sources, record_ids] = self
            .texts
            .each_ref()
            .map(|all| Some(all.as_ref()?.iter().map(Option::as_deref).collect()));
        let vectors = self
            .vectors
            .as_ref()
            .map(|all| all.iter().map(|row| row.as_ref().map(vector)).collect());
        (pins.unwrap_or_default(), Batch { sources, vectors, record_ids })
    }

    fn pin(&self, signer: &signer::Signer, options: &str) -> Outcome<String> {
        Ok(signer.pin(&self.borrow().1, options)?.join("\n"))
    }

    fn verify(&self, verifier: &Keys, options: &str) -> Outcome<String> {
        let (pins, batch) = self.borrow();
        Ok(serde_json::json!(verifier.verify(&pins, &batch, options)?).to_string())
    }
}

#[napi]
pub struct Signer(signer::Signer);

#[napi]
impl Signer {
    #[napi(constructor, catch_unwind)]
    pub fn new(key: Option<Buffer>, key_id: String) -> Result<Self> {
        throw(signer::Signer::new(key.as_deref(), &key_id)).map(Self)
    }

    #[napi]
    pub fn key_id(&self) -> String {
        self.0.key_id().into()
    }

    #[napi]
    pub fn public_key(&self) -> Buffer {
        self.0.public_key_bytes().to_vec().into()
    }

    #[napi]
    pub fn expose_seed(&self) -> Result<Buffer> {
        throw(self.0.expose_seed()).map(|seed| seed.to_vec().into())
    }

    #[napi(catch_unwind)]
    pub fn sign_report(&self, report: String, now: Option<i64>) -> Result<String> {
        throw(sign_report(&self.0, &report, now))
    }

    /// A pin for each row of an Arrow IPC stream, one a line.
    #[napi(catch_unwind)]
    pub fn sign_rows<'env>(
        &self,
        env: &'env Env,
        ipc: Buffer,
        options: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let (signer, ipc) = (self.0.clone(), ipc.to_vec());
        spawn_promise(env, move || {
            Ok(rows::Rows::from_ipc(&ipc)?.sign(&signer, &options)?.join("\n"))
        })
    }

    /// One pin a line.
    #[napi(catch_unwind)]
    pub fn pin_now(&self, columns: Columns, options: String) -> Result<String> {
        throw(Owned::new(columns).pin(&self.0, &options))
    }

    #[napi(catch_unwind)]
    pub fn pin<'env>(
        &self,
        env: &'env Env,
        columns: Columns,
        options: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let (signer, columns) = (self.0.clone(), Owned::new(columns));
        spawn_promise(env, move || columns.pin(&signer, &options))
    }
}

#[napi(object, object_to_js = false)]
pub struct KeyEntry {
    pub key_id: String,
    pub public_key: Buffer,
    pub valid_from: Option<i64>,
    pub valid_until: Option<i64>,
}

#[napi]
pub struct Verifier(Keys);

impl Verifier {
    fn offline(&self) -> Result<&Keys> {
        let why = "keys from the network would block the event loop; use verifyBatch";
        throw((!self.0.are_online()).then_some(&self.0).ok_or_else(|| Failure::argument(why)))
    }
}

#[napi]
impl Verifier {
    #[napi(constructor, catch_unwind)]
    pub fn new(ring: Option<Buffer>, keys: Vec<KeyEntry>, accepts_v1: bool) -> Result<Self> {
        let entry =
            |key: KeyEntry| (key.key_id, key.public_key.to_vec(), key.valid_from, key.valid_until);
        let keys: Vec<_> = keys.into_iter().map(entry).collect();
        throw(Keys::new(ring.as_deref(), &keys, accepts_v1)).map(Self)
    }

    #[napi(factory, catch_unwind)]
    pub fn of_domain(
        bundle: Option<Buffer>,
        ring: Option<Buffer>,
        source: String,
        options: String,
    ) -> Result<Self> {
        let source = agent::Verifier::new(bundle.as_deref(), ring.as_deref(), &source);
        throw(source.and_then(|source| Keys::of_domain(source, &options))).map(Self)
    }

    #[napi]
    pub fn accepts_v1(&self) -> bool {
        self.0.accept_v1()
    }

    #[napi(catch_unwind)]
    pub fn check_published<'env>(
        &self,
        env: &'env Env,
        kid: String,
    ) -> Result<PromiseRaw<'env, ()>> {
        let keys = self.0.clone();
        spawn_promise(env, move || keys.check_published(&kid))
    }

    #[napi(catch_unwind)]
    pub fn save_pins<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, String>> {
        let verifier = self.0.clone();
        spawn_promise(env, move || verifier.save_pins())
    }

    #[napi(catch_unwind)]
    pub fn jwks<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, String>> {
        let keys = self.0.clone();
        spawn_promise(env, move || keys.jwks())
    }

    #[napi(catch_unwind)]
    pub fn verify_report<'env>(
        &self,
        env: &'env Env,
        report: Buffer,
    ) -> Result<PromiseRaw<'env, String>> {
        let (keys, report) = (self.0.clone(), report.to_vec());
        spawn_promise(env, move || verify_report(&keys, &report))
    }

    #[napi(catch_unwind)]
    pub fn verify_now(&self, columns: Columns, options: String) -> Result<String> {
        throw(Owned::new(columns).verify(self.offline()?, &options))
    }

    #[napi(catch_unwind)]
    pub fn verify<'env>(
        &self,
        env: &'env Env,
        columns: Columns,
        options: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let (verifier, columns) = (self.0.clone(), Owned::new(columns));
        spawn_promise(env, move || columns.verify(&verifier, &options))
    }

    #[napi(catch_unwind)]
    pub fn verify_rows<'env>(
        &self,
        env: &'env Env,
        ipc: Buffer,
        seal: Option<&Seal>,
        options: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let (verifier, ipc, seal) = (self.0.clone(), ipc.to_vec(), seal.map(|seal| seal.0.clone()));
        spawn_promise(env, move || {
            Ok(serde_json::json!(rows::Rows::from_ipc(&ipc)?.verify(
                &verifier,
                seal.as_ref(),
                &options
            )?)
            .to_string())
        })
    }
}

#[napi]
pub struct AgentIssuer(agent::Issuer);

#[napi]
impl AgentIssuer {
    #[napi(constructor, catch_unwind)]
    pub fn new(domain: String, key_id: String, key: Buffer, compat: String) -> Result<Self> {
        throw(agent::Issuer::new(&domain, &key_id, &key, &compat)).map(Self)
    }

    #[napi(catch_unwind)]
    pub fn issue(&self, claims: String) -> Result<String> {
        throw(self.0.issue(&claims))
    }
}

#[napi]
pub struct AgentVerifier(Arc<agent::Verifier>);

#[napi]
impl AgentVerifier {
    #[napi(constructor, catch_unwind)]
    pub fn new(bundle: Option<Buffer>, options: String) -> Result<Self> {
        throw(agent::Verifier::new(bundle.as_deref(), None, &options)).map(Arc::new).map(Self)
    }

    #[napi(catch_unwind)]
    pub fn save_pins<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, String>> {
        let verifier = self.0.clone();
        spawn_promise(env, move || verifier.save_pins())
    }

    #[napi(catch_unwind)]
    pub fn verify_card<'env>(
        &self,
        env: &'env Env,
        domain: String,
        card: Buffer,
        now: Option<i64>,
    ) -> Result<PromiseRaw<'env, String>> {
        let (verifier, card) = (self.0.clone(), card.to_vec());
        spawn_promise(env, move || verifier.verify_card(&domain, &card, now))
    }

    #[napi(catch_unwind)]
    pub fn verify_now(&self, token: String, now: Option<i64>) -> Result<String> {
        throw(match self.0.is_online() {
            true => {
                Err(Failure::argument("an online verifier would block the event loop; use verify"))
            }
            false => self.0.verify_blocking(&token, now),
        })
    }

    #[napi(catch_unwind)]
    pub fn verify<'env>(
        &self,
        env: &'env Env,
        token: String,
        now: Option<i64>,
    ) -> Result<PromiseRaw<'env, String>> {
        let verifier = self.0.clone();
        env.spawn_future(async move { throw(verifier.verify(&token, now).await) })
    }
}

#[napi(catch_unwind)]
pub fn signed_bytes(pin: Buffer) -> Result<Buffer> {
    throw(pins::signed_bytes(&pin)).map(Buffer::from)
}

#[napi(catch_unwind)]
pub fn read_settings(path: String) -> Result<String> {
    throw(rows::read_settings(&path))
}

#[napi(catch_unwind)]
pub fn may(granted: Vec<String>, needed: String) -> Result<bool> {
    throw(agent::may(&granted, &needed))
}
