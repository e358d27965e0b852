//! Keys that stay in a PKCS#11 token.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::object::{Attribute, AttributeType, KeyType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::AuthPin;
use pinproof_core::encoding::Digest;
use zeroize::Zeroizing;

use crate::Problem;
use crate::external::{Backend, Curve, Opened};
use crate::passphrase::PIN;
use crate::uri::Uri;

/// The one private key that `uri` names.
pub fn open(uri: &Uri, curve: Curve) -> Result<Opened, Problem> {
    let (pin, module) = (uri.pin()?, uri.module()?);
    let library = Pkcs11::new(&module)
        .map_err(|error| Problem::token(format!("cannot load {}: {error}", module.display())))?;
    let mut login = Login { uri: uri.clone(), pin, is_refused: false, library };
    let session = login.open_session()?;
    let (private, public_key) = find_key(&session, uri, curve)?;
    let state = Mutex::new(State { session: Some((session, private)), login });
    Ok(Opened { backend: Box::new(TokenKey { state, curve }), public_key })
}

struct TokenKey {
    /// A session does one thing at a time.
    state: Mutex<State>,
    curve: Curve,
}

struct State {
    /// With the private key, whose handle may not outlive it. `None` after a failure.
    session: Option<(Session, ObjectHandle)>,
    login: Login,
}

impl TokenKey {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for TokenKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Problem> {
        let mut state = self.lock();
        let (session, private) = match state.session.take() {
            Some(open) => open,
            None => {
                let session = state.login.open_session()?;
                let (private, _) = find_key(&session, &state.login.uri, self.curve)?;
                (session, private)
            }
        };
        let signature = match self.curve {
            Curve::Ed25519 => {
                let mechanism = Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure));
                session.sign(&mechanism, private, message)
            }
            // Every token signs a hash, and not all can make one.
            Curve::P256 => session.sign(&Mechanism::Ecdsa, private, Digest::of(message).as_bytes()),
        };
        state.session = Some((session, private));
        Ok(signature?)
    }

    /// After any failure: tokens report a lost session in many ways, and a stale handle may even
    /// have come to mean another key.
    fn reset(&self) -> bool {
        self.lock().session = None;
        true
    }
}

/// All that is needed to start a session again, with nobody at the terminal.
struct Login {
    uri: Uri,
    pin: Option<Zeroizing<String>>,
    /// A PIN that was refused is never tried again: a few wrong ones lock a token.
    is_refused: bool,
    library: Pkcs11,
}

impl Login {
    fn open_session(&mut self) -> Result<Session, Problem> {
        if self.is_refused {
            return Err(Problem::token(
                "the token no longer takes the PIN, which is not tried again; restart with the right one",
            ));
        }
        let started =
            self.library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK));
        // One command can use two keys of a token.
        ignore_error(started, RvError::CryptokiAlreadyInitialized)?;
        let (slot, token) = find_token(&self.library, &self.uri)?;
        let session = self.library.open_ro_session(slot)?;
        if token.login_required() {
            if self.pin.is_none() && !token.protected_authentication_path() {
                self.pin = Some(PIN.obtain(&self.uri)?);
            }
            let pin = self.pin.as_ref().map(|pin| AuthPin::from(pin.as_str()));
            let outcome = session.login(UserType::User, pin.as_ref());
            if let Err(Error::Pkcs11(code, _)) = &outcome {
                use RvError::{PinExpired, PinIncorrect, PinInvalid, PinLenRange, PinLocked};
                self.is_refused = matches!(
                    code,
                    PinExpired | PinIncorrect | PinInvalid | PinLenRange | PinLocked
                );
                if matches!(code, PinIncorrect) {
                    return Err(Problem::WrongPin);
                }
            }
            ignore_error(outcome, RvError::UserAlreadyLoggedIn)?;
        }
        Ok(session)
    }
}

/// The private key, and its public point.
fn find_key(
    session: &Session,
    uri: &Uri,
    curve: Curve,
) -> Result<(ObjectHandle, Vec<u8>), Problem> {
    let (kind, length) = match curve {
        Curve::Ed25519 => (KeyType::EC_EDWARDS, 32),
        Curve::P256 => (KeyType::EC, 65),
    };
    let curve = curve.name();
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
        [Attribute::EcPoint(point)] => bare_point(point, length),
        _ => None,
    };
    Ok((private, point.ok_or_else(|| Problem::token(format!("the key is not for {curve}")))?))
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
fn bare_point(stored: &[u8], length: u8) -> Option<Vec<u8>> {
    let fits = |point: &&[u8]| point.len() == usize::from(length);
    let wrapped = stored.strip_prefix(&[4, length]).filter(fits);
    wrapped.or_else(|| Some(stored).filter(fits)).map(<[u8]>::to_vec)
}
