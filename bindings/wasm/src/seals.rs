//! A seal with proofs of some of its rows.

use js_sys::Uint8Array;
use pinproof_bindings::portable::seals::verify_proved;
use pinproof_core::seal::{self, Proof, Rejection};
use wasm_bindgen::JsValue;
use wasm_bindgen::prelude::wasm_bindgen;

use crate::pins::{Columns, Verifier};
use crate::{Thrown, needs_native, throw};

#[wasm_bindgen]
pub struct Seal {
    seal: Result<seal::Seal, Rejection>,
    proofs: Vec<Result<Proof, Rejection>>,
}

#[wasm_bindgen]
impl Seal {
    #[wasm_bindgen(constructor)]
    pub fn new(
        seal: &[u8],
        list: JsValue,
        proofs: Vec<Uint8Array>,
        state: JsValue,
    ) -> Thrown<Self> {
        throw(|| {
            if !(list.is_null_or_undefined() && state.is_null_or_undefined()) {
                return Err(needs_native("a row list or a state file", "give proofs"));
            }
            let proofs = proofs.iter().map(|file| Proof::parse(&file.to_vec())).collect();
            Ok(Self { seal: seal::Seal::parse(seal), proofs })
        })
    }

    pub fn document(&self) -> Thrown<String> {
        throw(|| Ok(self.seal.clone()?.to_json().to_string()))
    }

    #[wasm_bindgen(js_name = verifyProved)]
    pub fn verify_proved(&self, keys: &Verifier, row: &Columns, options: &str) -> Thrown<String> {
        throw(|| {
            let verifier = keys.current()?;
            let accept = |collection: &str| Ok(self.seal.clone()?.verify(&verifier, collection)?);
            let fault = row.with(|pin, batch| {
                verify_proved((&verifier, &self.proofs), accept, (pin, batch), options)
            })?;
            Ok(serde_json::json!([fault]).to_string())
        })
    }
}
