//! The Express middleware's guard.

use napi::bindgen_prelude::{Buffer, PromiseRaw};
use napi::{Env, Result};
use napi_derive::napi;
use pinproof_bindings::middleware::{self, Received};

use crate::{AgentVerifier, throw};

#[napi]
pub struct Guard(middleware::Guard);

#[napi]
impl Guard {
    #[napi(constructor, catch_unwind)]
    pub fn new(verifier: &AgentVerifier, rules: String) -> Result<Self> {
        throw(middleware::Guard::new(&verifier.0, &rules)).map(Self)
    }

    /// `raw_headers` has names and values in turn, with a character for each byte.
    #[napi(catch_unwind)]
    pub fn admit<'env>(
        &self,
        env: &'env Env,
        method: String,
        target: String,
        raw_headers: Vec<String>,
        peer: Option<String>,
        body: Option<Buffer>,
    ) -> Result<PromiseRaw<'env, String>> {
        let bytes = |value: &str| value.chars().map(|c| c.try_into().unwrap_or(u8::MAX)).collect();
        let (lines, _) = raw_headers.as_chunks();
        let headers = lines.iter().map(|[name, value]| (name.clone(), bytes(value))).collect();
        let body = body.map(|body| body.to_vec());
        let (guard, received) =
            (self.0.clone(), Received { method, target, root: String::new(), headers, peer, body });
        env.spawn_future(async move { throw(guard.admit(&received).await) })
    }
}
