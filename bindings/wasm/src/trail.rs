//! A trail, from the contents of its file.

use pinproof_bindings::options;
use pinproof_bindings::portable::trail::{VerifyOptions, judge, read};
use pinproof_core::agent::Rejection;
use wasm_bindgen::prelude::wasm_bindgen;

use crate::agent::AgentVerifier;
use crate::pins::Verifier;
use crate::{Thrown, throw, time};

#[wasm_bindgen(js_name = verifyTrail)]
pub fn verify_trail(
    file: &[u8],
    openings: Option<Vec<u8>>,
    pins: Option<Verifier>,
    agents: Option<AgentVerifier>,
    options_json: &str,
) -> Thrown<String> {
    throw(|| {
        let settings: VerifyOptions = options(options_json)?;
        let pins = pins.as_ref().map(Verifier::current).transpose()?;
        let mut expected = settings.expected(pins, agents.is_some())?;
        let trail = read(file, openings.as_deref())?;
        if let Some(AgentVerifier(agents)) = agents {
            let at = time(settings.at.map(|seconds| seconds as f64));
            let claim = trail.credential().zip(trail.possession(at)).ok_or(Rejection::NotForTrail);
            expected = expected.agent(
                claim.and_then(|(token, proof)| agents.verify(token, Some(&proof), time(None))),
            );
        }
        Ok(judge(&trail, &expected))
    })
}
