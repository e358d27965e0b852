//! Seals, and audits in parts.

use std::sync::Arc;

use napi::bindgen_prelude::{Buffer, PromiseRaw};
use napi::{Env, Result};
use napi_derive::napi;
use pinproof_bindings::{rows, seal_writer, seals};

use crate::{Columns, Owned, Signer, Verifier, spawn_promise, throw};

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
    pub fn create(
        path: String,
        sealer: &Signer,
        collection: String,
        covers_text: bool,
    ) -> Result<()> {
        throw(seals::Seal::create(&path, &sealer.0, &collection, covers_text))
    }

    #[napi(catch_unwind)]
    pub fn checkpoint<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, Seal>> {
        let seal = self.0.clone();
        spawn_promise(env, move || seal.checkpoint().map(Seal))
    }

    #[napi(catch_unwind)]
    pub fn shortfall<'env>(
        &self,
        env: &'env Env,
        keys: &Verifier,
        options: String,
        wanted: u32,
        found: u32,
    ) -> Result<PromiseRaw<'env, Option<String>>> {
        let (seal, keys) = (self.0.clone(), keys.0.clone());
        spawn_promise(env, move || seal.shortfall(&keys, &options, wanted.into(), found.into()))
    }

    #[napi(catch_unwind)]
    pub fn try_write<'env>(
        &self,
        env: &'env Env,
        sealer: &Signer,
        signer: Option<&Signer>,
        keys: &Verifier,
        options: String,
    ) -> Result<PromiseRaw<'env, Option<SealWriter>>> {
        let (seal, keys) = (self.0.clone(), keys.0.clone());
        let (sealer, signer) = (sealer.0.clone(), signer.map(|signer| signer.0.clone()));
        spawn_promise(env, move || {
            let signers = (&sealer, signer.as_ref());
            let writer = seal_writer::SealWriter::try_open(&seal, signers, &keys, &options)?;
            Ok(writer.map(|writer| SealWriter(writer.into())))
        })
    }

    #[napi(catch_unwind)]
    pub fn verify_proved<'env>(
        &self,
        env: &'env Env,
        keys: &Verifier,
        row: Columns,
        options: String,
    ) -> Result<PromiseRaw<'env, String>> {
        let (seal, keys, row) = (self.0.clone(), keys.0.clone(), Owned::new(row));
        spawn_promise(env, move || {
            let (pin, batch) = row.borrow();
            Ok(serde_json::json!([seal.verify_proved(&keys, (&pin, &batch), &options)?])
                .to_string())
        })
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
pub struct SealWriter(Arc<seal_writer::SealWriter>);

#[napi]
impl SealWriter {
    #[napi(catch_unwind)]
    pub fn unfinished(&self) -> Result<Vec<String>> {
        throw(self.0.unfinished())
    }

    #[napi(catch_unwind)]
    pub fn settle<'env>(
        &self,
        env: &'env Env,
        ipc: Option<Buffer>,
        options: String,
    ) -> Result<PromiseRaw<'env, ()>> {
        let (writer, ipc) = (self.0.clone(), ipc.map(|ipc| ipc.to_vec()));
        spawn_promise(env, move || {
            writer.settle(ipc.as_deref().map(rows::Rows::from_ipc).transpose()?, &options)
        })
    }

    /// `pins` has one pin a line.
    #[napi(catch_unwind)]
    pub fn intend<'env>(
        &self,
        env: &'env Env,
        ipc: Buffer,
        pins: String,
        options: String,
    ) -> Result<PromiseRaw<'env, ()>> {
        let (writer, ipc) = (self.0.clone(), ipc.to_vec());
        let pins = Vec::from_iter(pins.lines().map(String::from));
        spawn_promise(env, move || writer.intend(rows::Rows::from_ipc(&ipc)?, &pins, &options))
    }

    #[napi(catch_unwind)]
    pub fn intend_delete<'env>(
        &self,
        env: &'env Env,
        ids: Vec<String>,
    ) -> Result<PromiseRaw<'env, ()>> {
        let writer = self.0.clone();
        spawn_promise(env, move || writer.intend_delete(ids))
    }

    #[napi(catch_unwind)]
    pub fn intend_clear<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, ()>> {
        let writer = self.0.clone();
        spawn_promise(env, move || writer.intend_clear())
    }

    #[napi(catch_unwind)]
    pub fn commit<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, ()>> {
        let writer = self.0.clone();
        spawn_promise(env, move || writer.commit())
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.close();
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
