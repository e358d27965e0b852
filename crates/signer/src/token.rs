//! Keys that stay in a PKCS#11 token.

use std::sync::{Mutex, PoisonError};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::AuthPin;
use pinproof_core::encoding::Digest;
use pinproof_core::keys::SignerError;
use pinproof_core::{agent, keys};
use ring::signature::{ECDSA_P256_SHA256_FIXED, ED25519, UnparsedPublicKey};

use crate::Problem;
use crate::passphrase::PIN;
use crate::uri::Uri;

/// Signed when a key is opened, since its public half may be published before it signs anything else.
const PROBE: &[u8] = b"pinproof-key-check-v1";

/// A private key in a token, whose public half is a `P`.
pub struct TokenKey<P> {
    /// A session does one thing at a time.
    session: Mutex<Session>,
    private: ObjectHandle,
    public: P,
    verifier: UnparsedPublicKey<Vec<u8>>,
}

impl TokenKey<keys::PublicKey> {
    pub fn ed25519(uri: &Uri) -> Result<Self, Problem> {
        let (session, private, point) = open::<32>(uri, KeyType::EC_EDWARDS, "Ed25519")?;
        let public = keys::PublicKey::from_bytes(&point)?;
        let verifier = UnparsedPublicKey::new(&ED25519, point.into());
        let key = Self { session: session.into(), private, public, verifier };
        keys::Signer::sign(&key, PROBE).map(|_| key).map_err(Problem::token)
    }
}

impl keys::Signer for TokenKey<keys::PublicKey> {
    fn public_key(&self) -> keys::PublicKey {
        self.public
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        let mechanism = Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure));
        self.sign_checked(&mechanism, message, message)
    }
}

impl TokenKey<agent::PublicKey> {
    pub fn p256(uri: &Uri) -> Result<Self, Problem> {
        let (session, private, point) = open::<65>(uri, KeyType::EC, "P-256")?;
        let public = agent::PublicKey::from_sec1(&point)?;
        let verifier = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point.into());
        let key = Self { session: session.into(), private, public, verifier };
        agent::Signer::sign(&key, PROBE).map(|_| key).map_err(Problem::token)
    }
}

impl agent::Signer for TokenKey<agent::PublicKey> {
    fn public_key(&self) -> agent::PublicKey {
        self.public.clone()
    }

    /// Every token signs a hash, and not all can make one.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.sign_checked(&Mechanism::Ecdsa, Digest::of(message).as_bytes(), message)
    }
}

impl<P> TokenKey<P> {
    /// Only a label ties the two halves together, so no signature leaves here unverified.
    fn sign_checked(
        &self,
        mechanism: &Mechanism<'_>,
        input: &[u8],
        message: &[u8],
    ) -> Result<[u8; 64], SignerError> {
        let session = || self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let signature = session().sign(mechanism, self.private, input)?;
        self.verifier
            .verify(message, &signature)
            .map_err(|_| "the token's signature does not fit the public key that it holds")?;
        Ok(signature[..].try_into()?)
    }
}

/// A session that is logged in, the one private key that `uri` names, and its public point.
fn open<const N: usize>(
    uri: &Uri,
    kind: KeyType,
    curve: &str,
) -> Result<(Session, ObjectHandle, [u8; N]), Problem> {
    let (pin, module) = (uri.pin()?, uri.module()?);
    let library = Pkcs11::new(&module)
        .map_err(|error| Problem::token(format!("cannot load {}: {error}", module.display())))?;
    let started = library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK));
    // One command can use two keys of a token.
    ignore_error(started, RvError::CryptokiAlreadyInitialized)?;
    let (slot, token) = find_token(&library, uri)?;
    let session = library.open_ro_session(slot)?;
    if token.login_required() {
        let pin = match pin {
            None if token.protected_authentication_path() => None,
            None => Some(PIN.obtain(uri)?),
            given => given,
        };
        // Never tried twice: a few wrong PINs lock a token.
        let pin = pin.map(|pin| AuthPin::from(pin.as_str()));
        match ignore_error(
            session.login(UserType::User, pin.as_ref()),
            RvError::UserAlreadyLoggedIn,
        ) {
            Err(Error::Pkcs11(RvError::PinIncorrect, _)) => return Err(Problem::WrongPin),
            outcome => outcome?,
        }
    }
    let named = [
        uri.get("object").map(|label| Attribute::Label(label.into())),
        uri.get("id").map(|id| Attribute::Id(id.into())),
    ];
    let find = |class, name: &[Attribute]| {
        session.find_objects(&[&[Attribute::Class(class), Attribute::KeyType(kind)], name].concat())
    };
    let only = |found: &[ObjectHandle], half| match found {
        [one] => Ok(*one),
        [] => Err(Problem::token(format!("the token has no such {curve} {half} key"))),
        many => Err(Problem::token(format!(
            "{} {half} keys match; tell them apart with object= or id=",
            many.len()
        ))),
    };
    let named = Vec::from_iter(named.into_iter().flatten());
    let private = only(&find(ObjectClass::PRIVATE_KEY, &named)?, "private")?;
    // The halves of a pair share their id and their label, or else one of the two.
    let names = session.get_attributes(private, &[AttributeType::Id, AttributeType::Label])?;
    let mut found = Vec::new();
    for shared in std::iter::once(&names[..]).chain(names.chunks(1)) {
        if found.is_empty() {
            found = find(ObjectClass::PUBLIC_KEY, shared)?;
        }
    }
    let public = only(&found, "public")?;
    let point = match &session.get_attributes(public, &[AttributeType::EcPoint])?[..] {
        [Attribute::EcPoint(point)] => bare_point(point),
        _ => None,
    };
    Ok((
        session,
        private,
        point.ok_or_else(|| Problem::token(format!("the key is not for {curve}")))?,
    ))
}

fn ignore_error(outcome: Result<(), Error>, ignored: RvError) -> Result<(), Error> {
    match outcome {
        Err(Error::Pkcs11(code, _)) if code == ignored => Ok(()),
        other => other,
    }
}

/// It must be the only one, or the PIN could go to another token and count against it.
fn find_token(library: &Pkcs11, uri: &Uri) -> Result<(Slot, TokenInfo), Problem> {
    let mut found = Vec::new();
    for slot in library.get_slots_with_initialized_token()? {
        let token = library.get_token_info(slot)?;
        let facts = [
            ("token", token.label()),
            ("manufacturer", token.manufacturer_id()),
            ("model", token.model()),
            ("serial", token.serial_number()),
            ("slot-id", &slot.id().to_string()),
        ];
        if facts.iter().all(|(name, value)| uri.allows(name, value)) {
            found.push((slot, token));
        }
    }
    if found.len() >= 2 {
        return Err(Problem::token(format!(
            "{} tokens match; choose one with token= or serial=",
            found.len()
        )));
    }
    found.pop().ok_or_else(|| Problem::token("there is no such token"))
}

/// Some tokens wrap the point in a DER octet string, and some do not.
fn bare_point<const N: usize>(stored: &[u8]) -> Option<[u8; N]> {
    let wrapped = stored.strip_prefix(&[4, N as u8]).and_then(|point| point.try_into().ok());
    wrapped.or_else(|| stored.try_into().ok())
}
