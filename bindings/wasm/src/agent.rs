//! Credentials, cards and published keys, against a bundle.

use std::cell::RefCell;
use std::rc::Rc;

use pinproof_bindings::portable::agent::{self, VerifierOptions};
use pinproof_bindings::{Failure, Outcome, options, parse};
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Bundle, Credential, Documents, Domain, Evidence, PinState, Policy, Possession, Rejection,
    SourceError, VectorKeys, Verified, verify_card, verify_request, verify_vector_keys,
};
use pinproof_core::keys::KeyRing;
use wasm_bindgen::prelude::wasm_bindgen;

use crate::{Thrown, needs_native, throw, time};

/// A verifier whose documents are all in one bundle.
pub struct Offline {
    bundle: Bundle,
    policy: Policy,
    pins: RefCell<PinState>,
}

impl Offline {
    pub fn new(bundle: Bundle, policy: Policy, pins: PinState) -> Self {
        Self { bundle, policy, pins: pins.into() }
    }

    pub fn from_options(
        bundle: Option<&[u8]>,
        has_ring: bool,
        options_json: &str,
    ) -> Outcome<Self> {
        let settings: VerifierOptions = options(options_json)?;
        if let Some(name) = settings.native_only() {
            return Err(needs_native(
                &format!("the option {name}"),
                "give a bundle and saved pins",
            ));
        }
        let bundle = settings.bundle(bundle, has_ring)?.filter(|_| !settings.is_online(true));
        let bundle = bundle.ok_or_else(|| needs_native("fetching documents", "give a bundle"))?;
        Ok(Self::new(bundle, settings.policy()?, settings.first_pins()?))
    }

    pub fn documents(&self, domain: &Domain, now: UnixTime) -> Result<Documents, SourceError> {
        let documents = self.bundle.documents(domain, now)?;
        documents.ok_or_else(|| SourceError::Unavailable("no source has one".into()))
    }

    fn look_up(&self, domain: &Domain, now: UnixTime) -> Result<Documents, Rejection> {
        self.policy.check_issuer(domain)?;
        self.documents(domain, now)
            .map_err(|error| Rejection::Discovery { domain: domain.clone(), error })
    }

    pub fn verify(
        &self,
        token: &str,
        possession: Option<&Possession>,
        now: UnixTime,
    ) -> Result<Verified, Rejection> {
        let (credential, mut evidence) = (Credential::parse(token)?, Evidence::new());
        let pins = &mut self.pins.borrow_mut();
        // Each round adds a domain, of which a credential names a few at most.
        loop {
            match verify_request(&credential, possession, &evidence, &self.policy, pins, now) {
                Err(Rejection::NotFetched(domains)) => evidence.extend(
                    domains.into_iter().map(|own| (own.clone(), self.documents(&own, now))),
                ),
                outcome => return outcome,
            }
        }
    }

    /// The keys of `ring`, if `domain` published it.
    pub fn vector_keys(
        &self,
        domain: &Domain,
        ring: Option<&[u8]>,
        now: UnixTime,
    ) -> Outcome<KeyRing> {
        let documents = self.look_up(domain, now)?;
        let ring = ring.ok_or_else(|| SourceError::Unavailable("the domain publishes none".into()));
        let ring = ring.and_then(|file| Ok(VectorKeys::parse(file)?));
        let ring = ring.map_err(|error| Rejection::Ring { domain: domain.clone(), error })?;
        let pins = &mut self.pins.borrow_mut();
        Ok(verify_vector_keys(domain, &documents, &ring, &self.policy, pins, now)?)
    }

    pub fn save_pins(&self) -> String {
        agent::save_pins(&self.pins.borrow())
    }
}

#[wasm_bindgen]
pub struct AgentVerifier(pub(crate) Rc<Offline>);

#[wasm_bindgen]
impl AgentVerifier {
    #[wasm_bindgen(constructor)]
    pub fn new(bundle: Option<Vec<u8>>, options: &str) -> Thrown<Self> {
        throw(|| Offline::from_options(bundle.as_deref(), false, options)).map(Rc::new).map(Self)
    }

    /// A handle that a call can use up.
    pub fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn verify(&self, token: &str, now: Option<f64>) -> Thrown<String> {
        let verified = throw(|| Ok(self.0.verify(token, None, time(now))?))?;
        Ok(agent::describe(&verified, verified.capabilities()).to_string())
    }

    #[wasm_bindgen(js_name = verifyNow)]
    pub fn verify_now(&self, token: &str, now: Option<f64>) -> Thrown<String> {
        self.verify(token, now)
    }

    #[wasm_bindgen(js_name = verifyCard)]
    pub fn verify_card(&self, domain: &str, card: &[u8], now: Option<f64>) -> Thrown<String> {
        throw(|| {
            let (domain, now, Offline { policy, pins, .. }) = (parse(domain)?, time(now), &*self.0);
            let (card, documents) =
                (agent::read_card(&domain, card)?, self.0.look_up(&domain, now)?);
            let card = verify_card(&domain, &documents, &card, policy, &mut pins.borrow_mut(), now);
            card.map(|card| agent::describe_card(&card)).map_err(Failure::from)
        })
    }

    #[wasm_bindgen(js_name = savePins)]
    pub fn save_pins(&self) -> String {
        self.0.save_pins()
    }
}

#[wasm_bindgen]
pub fn may(granted: Vec<String>, needed: &str) -> Thrown<bool> {
    throw(|| agent::may(&granted, needed))
}
