//! Pins, and the keys that they are checked against.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Date, Float32Array, Float64Array, Uint8Array};
use pinproof_bindings::portable::keys::{self, DomainKeys};
use pinproof_bindings::portable::pins::{self, Batch, Column, Expectations};
use pinproof_bindings::portable::seals;
use pinproof_bindings::{Failure, Outcome, options};
use pinproof_core::vector::{self, Vector};
use wasm_bindgen::prelude::wasm_bindgen;
use wasm_bindgen::{JsCast, JsValue};

use crate::agent::Offline;
use crate::{Thrown, throw, time};

#[wasm_bindgen]
extern "C" {
    pub type Columns;
    #[wasm_bindgen(method, getter)]
    fn pins(this: &Columns) -> Option<Vec<JsValue>>;
    #[wasm_bindgen(method, getter)]
    fn sources(this: &Columns) -> Option<Vec<JsValue>>;
    #[wasm_bindgen(method, getter)]
    fn vectors(this: &Columns) -> Option<Vec<JsValue>>;
    #[wasm_bindgen(method, getter, js_name = recordIds)]
    fn record_ids(this: &Columns) -> Option<Vec<JsValue>>;

    pub type KeyEntry;
    #[wasm_bindgen(method, getter, js_name = keyId)]
    fn key_id(this: &KeyEntry) -> String;
    #[wasm_bindgen(method, getter, js_name = publicKey)]
    fn public_key(this: &KeyEntry) -> Vec<u8>;
    #[wasm_bindgen(method, getter, js_name = validFrom)]
    fn valid_from(this: &KeyEntry) -> Option<f64>;
    #[wasm_bindgen(method, getter, js_name = validUntil)]
    fn valid_until(this: &KeyEntry) -> Option<f64>;
}

enum Floats {
    Narrow(Vec<f32>),
    Wide(Vec<f64>),
}

impl Floats {
    fn of(value: JsValue) -> Option<Self> {
        let narrow = value.dyn_ref().map(Float32Array::to_vec).map(Self::Narrow);
        narrow.or_else(|| value.dyn_ref().map(Float64Array::to_vec).map(Self::Wide))
    }

    fn as_vector(&self) -> Vector<'_> {
        match self {
            Self::Narrow(values) => Vector::F32(values),
            Self::Wide(values) => Vector::F64(values),
        }
    }
}

impl Columns {
    /// Hands `work` a copy in the module's own memory. A value of another type counts as a null.
    pub fn with<T>(&self, work: impl FnOnce(&Column<&[u8]>, &Batch<'_>) -> T) -> T {
        let bytes = |value: JsValue| {
            value
                .as_string()
                .map(String::into_bytes)
                .or_else(|| value.dyn_ref().map(Uint8Array::to_vec))
        };
        let texts = [self.pins(), self.sources(), self.record_ids()]
            .map(|all| Some(Vec::from_iter(all?.into_iter().map(bytes))));
        let [pins, sources, record_ids] =
            texts.each_ref().map(|all| Some(all.as_ref()?.iter().map(Option::as_deref).collect()));
        let floats = self.vectors().map(|all| Vec::from_iter(all.into_iter().map(Floats::of)));
        let vectors = (floats.as_ref())
            .map(|all| all.iter().map(|row| row.as_ref().map(Floats::as_vector)).collect());
        work(&pins.unwrap_or_default(), &Batch { sources, vectors, record_ids })
    }
}

#[wasm_bindgen]
#[derive(Clone)]
pub struct Verifier(Source);

#[derive(Clone)]
enum Source {
    Given(vector::Verifier),
    Domain(Rc<Published>),
}

struct Published {
    source: Offline,
    ring: Option<Vec<u8>>,
    settings: DomainKeys,
    /// With the time at which the documents were last judged, in milliseconds. They can expire.
    last: RefCell<Option<(f64, vector::Verifier)>>,
}

impl Verifier {
    pub(crate) fn current(&self) -> Outcome<vector::Verifier> {
        let Published { source, ring, settings, last } = match &self.0 {
            Source::Given(verifier) => return Ok(verifier.clone()),
            Source::Domain(published) => &**published,
        };
        let (last, fresh) = (&mut *last.borrow_mut(), 0.0..settings.refresh.as_secs_f64() * 1000.0);
        if let Some((_, verifier)) =
            last.as_ref().filter(|(at, _)| fresh.contains(&(Date::now() - at)))
        {
            return Ok(verifier.clone());
        }
        let now = time(settings.now.map(|seconds| seconds as f64));
        let ring = source.vector_keys(&settings.domain, ring.as_deref(), now)?;
        let verifier = settings.verifier(ring, last.take().map(|(_, verifier)| verifier));
        Ok(last.insert((Date::now(), verifier)).1.clone())
    }
}

#[wasm_bindgen]
impl Verifier {
    #[wasm_bindgen(constructor)]
    pub fn new(ring: Option<Vec<u8>>, keys: Vec<KeyEntry>, accepts_v1: bool) -> Thrown<Self> {
        let entry = |key: &KeyEntry| {
            let [from, until] =
                [key.valid_from(), key.valid_until()].map(|time| Some(time? as i64));
            (key.key_id(), key.public_key(), from, until)
        };
        let keys = Vec::from_iter(keys.iter().map(entry));
        throw(|| keys::verifier(ring.as_deref(), &keys, accepts_v1)).map(Source::Given).map(Self)
    }

    #[wasm_bindgen(js_name = ofDomain)]
    pub fn of_domain(
        bundle: Option<Vec<u8>>,
        ring: Option<Vec<u8>>,
        source: &str,
        options: &str,
    ) -> Thrown<Self> {
        throw(|| {
            let source = Offline::from_options(bundle.as_deref(), ring.is_some(), source)?;
            let (settings, last) = (DomainKeys::parse(options)?, RefCell::default());
            Ok(Self(Source::Domain(Published { source, ring, settings, last }.into())))
        })
    }

    /// A handle that a call can use up.
    pub fn share(&self) -> Self {
        self.clone()
    }

    pub fn jwks(&self) -> Thrown<String> {
        throw(|| Ok(self.current()?.ring().to_jwks()))
    }

    #[wasm_bindgen(js_name = savePins)]
    pub fn save_pins(&self) -> Thrown<String> {
        throw(|| match &self.0 {
            Source::Given(_) => {
                Err(Failure::argument("only a verifier of a domain's keys has pins"))
            }
            Source::Domain(published) => Ok(published.source.save_pins()),
        })
    }

    #[wasm_bindgen(js_name = verifyReport)]
    pub fn verify_report(&self, report: &[u8]) -> Thrown<String> {
        throw(|| seals::verify_report(self.current()?.ring(), report))
    }

    pub fn verify(&self, columns: &Columns, expectations: &str) -> Thrown<String> {
        let verify = |pins: &Column<&[u8]>, batch: &Batch<'_>| {
            let (expectations, verifier): (Expectations, _) =
                (options(expectations)?, self.current()?);
            batch.check_length(pins.len())?;
            let verdicts = expectations.verify(&verifier, pins, batch, 0..pins.len());
            Ok(serde_json::json!(Vec::from_iter(verdicts.map(Result::err))).to_string())
        };
        throw(|| columns.with(verify))
    }

    #[wasm_bindgen(js_name = verifyNow)]
    pub fn verify_now(&self, columns: &Columns, expectations: &str) -> Thrown<String> {
        self.verify(columns, expectations)
    }
}

#[wasm_bindgen(js_name = signedBytes)]
pub fn signed_bytes(pin: &[u8]) -> Thrown<Vec<u8>> {
    throw(|| pins::signed_bytes(pin))
}
