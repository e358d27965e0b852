//! Seals, and audits in parts.

use std::sync::Arc;

use napi::bindgen_prelude::{Buffer, PromiseRaw};
use napi::{Env, Result};
use napi_derive::napi;
use pinproof_bindings::{rows, seals};

use crate::{Signer, Verifier, spawn_promise, throw};

#[napi]
pub struct Seal(pub(crate) seals::Seal);

#[napi]
impl Seal {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        seal: Buffer,
        list: Option<Buffer>,
        proofs: Vec<Buffer>,
        state: Option<String>,
    ) -> Self {
        let proofs: Vec<_> = proofs.iter().map(|proof| &proof[..]).collect();
        Self(seals::Seal::new(&seal, list.as_deref(), &proofs, state.as_deref()))
    }

    #[napi(factory, catch_unwind)]
    pub fn open(path: String, state: Option<String>, remembers: bool) -> Result<Self> {
        throw(seals::Seal::open(&path, state.as_deref(), remembers)).map(Self)
    }

    #[napi(catch_unwind)]
    pub fn document(&self) -> Result<String> {
        throw(self.0.document())
    }

    #[napi(catch_unwind)]
    pub fn prove<'env>(&self, env: &'env Env, id: String) -> Result<PromiseRaw<'env, String>> {
        let seal = self.0.clone();
        spawn_promise(env, move || seal.prove(&id))
    }
}

#[napi]
pub struct Parts(seals::Parts);

#[napi]
impl Parts {
    /// `keys` must not be online.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        keys: &Verifier,
        seal: Option<&Seal>,
        policy: String,
        table: String,
    ) -> Result<Self> {
        throw(seals::Parts::new(keys.offline()?, seal.map(|seal| &seal.0), &policy, &table))
            .map(Self)
    }

    #[napi(catch_unwind)]
    pub fn judge<'env>(
        &self,
        env: &'env Env,
        start: i64,
        ipc: Buffer,
    ) -> Result<PromiseRaw<'env, Buffer>> {
        let (parts, ipc) = (self.0.clone(), ipc.to_vec());
        // A negative start lies beyond any table, which the merge refuses.
        spawn_promise(env, move || {
            parts.judge(start as u64, rows::Rows::from_ipc(&ipc)?).map(Buffer::from)
        })
    }

    #[napi(catch_unwind)]
    pub fn merge<'env>(
        &self,
        env: &'env Env,
        sealer: Option<&Signer>,
        options: String,
    ) -> Result<PromiseRaw<'env, Merge>> {
        let (parts, sealer) = (self.0.clone(), sealer.map(|signer| signer.0.clone()));
        spawn_promise(env, move || {
            parts.merge(sealer.as_ref().map(|signer| (signer, &*options))).map(Arc::new).map(Merge)
        })
    }
}

#[napi]
pub struct Merge(Arc<seals::Merge>);

#[napi]
impl Merge {
    #[napi(catch_unwind)]
    pub fn add<'env>(&self, env: &'env Env, part: Buffer) -> Result<PromiseRaw<'env, ()>> {
        let (merge, part) = (self.0.clone(), part.to_vec());
        spawn_promise(env, move || merge.add(&part))
    }

    #[napi(catch_unwind)]
    pub fn finish<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, String>> {
        let merge = self.0.clone();
        spawn_promise(env, move || merge.finish())
    }
}
