//! Reading a request's signatures, and checking one against its directory.

use sfv::{FieldType, InnerList, ListEntry};

use super::{
    DirectoryUrl, HttpRequest, KeyDirectory, PublicKey, REQUEST_TAG, base, signature_agent,
};
use crate::UnixTime;
use crate::agent::{CLOCK_SKEW, SourceError};
use crate::encoding::{Digest, Printable};

/// Each can cost a fetch and an RSA verification.
const MAX_SIGNATURES: usize = 8;

/// Why a request's signature was not accepted. Messages are safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Fault {
    #[error("the request has no Web Bot Auth signature")]
    Unsigned,
    #[error("the request's signature is malformed: {}", Printable::new(.0).cut(300))]
    Malformed(String),
    #[error("the request's signature does not cover {0}")]
    Uncovered(&'static str),
    #[error("the request's signature holds from {created} to {expires}, and it is {now}")]
    OutsideValidity { created: UnixTime, expires: UnixTime, now: UnixTime },
    #[error("the request's signature lasts {seconds} seconds, and may last from 1 to {limit}")]
    Validity { seconds: i64, limit: u64 },
    #[error("the request is signed by another key than the one that the credential is bound to")]
    OtherKey,
    #[error("the issuer does not vouch for the key directory {0}")]
    UnlistedDirectory(DirectoryUrl),
    #[error("the key directory {url} {error}")]
    Directory { url: DirectoryUrl, error: SourceError },
    #[error("the key directory {url} has no valid key {}", Printable::quoted(key_id))]
    UnknownKey { url: DirectoryUrl, key_id: String },
    #[error("the key has not signed the key directory {0}")]
    Unproved(DirectoryUrl),
    #[error("the request's signature does not verify")]
    Invalid,
    #[error("the request's body is not the one in its signed Content-Digest")]
    OtherBody,
    #[error("the request's signature names no key directory: {0}")]
    NoDirectory(&'static str),
    #[error("none of the keys that were given is a valid key {}", Printable::quoted(.0))]
    KeyNotHeld(String),
}

impl Fault {
    /// Whether a check failed, as opposed to there being no signature or no key to check it with.
    pub fn is_invalid(&self) -> bool {
        !matches!(
            self,
            Self::Unsigned
                | Self::Directory { .. }
                | Self::UnknownKey { .. }
                | Self::Unproved(_)
                | Self::NoDirectory(_)
                | Self::KeyNotHeld(_)
        )
    }
}

/// What is asked of a request's signature beyond the profile's own rules.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// The longest that it may last, in seconds. By default a day.
    pub max_validity: u64,
    /// Whether its key must have signed the directory's response. By default not.
    pub requires_proof: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self { max_validity: 86_400, requires_proof: false }
    }
}

/// One member of `Signature-Input`, with its signature and its base.
#[derive(Clone, Debug)]
pub(super) struct Input {
    pub(crate) key_id: String,
    pub(crate) created: i64,
    pub(crate) expires: i64,
    list: InnerList,
    base: Vec<u8>,
    signature: Vec<u8>,
}

impl Input {
    /// The first `limit` with this tag, by label.
    pub(crate) fn all(
        message: &HttpRequest,
        tag: &str,
        limit: usize,
    ) -> Vec<(String, Result<Self, String>)> {
        let headers = ["signature-input", "signature"].map(|name| base::dictionary(message, name));
        let (inputs, signatures) = match headers {
            [Ok(inputs), Ok(signatures)] => (inputs, signatures),
            [Err(error), _] | [_, Err(error)] => return vec![(String::new(), Err(error))],
        };
        let tagged = inputs.into_iter().filter_map(|(label, entry)| match entry {
            ListEntry::InnerList(list) if base::text(&list.params, "tag") == Some(tag) => {
                Some((label, list))
            }
            _ => None,
        });
        tagged
            .take(limit)
            .map(|(label, list)| {
                (label.as_str().to_owned(), Self::read(message, list, signatures.get(&label)))
            })
            .collect()
    }

    fn read(
        message: &HttpRequest,
        list: InnerList,
        signature: Option<&ListEntry>,
    ) -> Result<Self, String> {
        let signature = match signature {
            Some(ListEntry::Item(item)) => item.bare_item.as_byte_sequence(),
            _ => None,
        };
        let time = |name| {
            let time = list.params.get(name).and_then(|time| time.as_integer());
            time.map(i64::from).ok_or_else(|| format!("it has no integer {name}"))
        };
        Ok(Self {
            key_id: base::text(&list.params, "keyid").ok_or("it has no keyid")?.into(),
            created: time("created")?,
            expires: time("expires")?,
            signature: signature.ok_or("the header Signature has no bytes under its label")?.into(),
            base: base::build(message, &list)?,
            list,
        })
    }

    /// `id` is a component with its parameters, as the base spells it.
    pub(crate) fn covers(&self, id: &str) -> bool {
        self.list.items.iter().any(|component| component.serialize() == id)
    }

    pub(crate) fn is_signed_by(&self, key: &PublicKey) -> bool {
        let named = self.list.params.get("alg").map(|alg| alg.as_string().map(|alg| alg.as_str()));
        named.is_none_or(|alg| alg == Some(key.algorithm()))
            && key.accepts(&self.base, &self.signature)
    }

    /// Those of `request` that cover what the profile requires, and are over its body if they say so.
    fn of_request(request: &HttpRequest) -> Vec<(String, Result<Self, Fault>)> {
        let check = |input: Self| {
            if !input.covers("\"@authority\"") && !input.covers("\"@target-uri\"") {
                return Err(Fault::Uncovered("@authority or @target-uri"));
            }
            if !input.covers_inner_signatures(request) {
                return Err(Fault::Uncovered("all that a signature within it covers"));
            }
            match &request.body {
                Some(body) if input.covers_body() && !body.matches(request) => {
                    Err(Fault::OtherBody)
                }
                _ => Ok(input),
            }
        };
        let all = Self::all(request, REQUEST_TAG, MAX_SIGNATURES).into_iter();
        all.map(|(label, input)| (label, input.map_err(Fault::Malformed).and_then(check))).collect()
    }

    fn covers_body(&self) -> bool {
        self.covers("\"content-digest\"")
    }

    /// Another signature's bytes alone could be lifted onto a different request.
    fn covers_inner_signatures(&self, request: &HttpRequest) -> bool {
        let inner = self.list.items.iter().filter(|component| base::name(component) == "signature");
        inner.filter_map(|component| base::text(&component.params, "key")).all(|label| {
            let inputs = base::dictionary(request, "signature-input").unwrap_or_default();
            let Some(ListEntry::InnerList(list)) = inputs.get(label) else { return false };
            self.covers(&format!("\"signature-input\";key=\"{label}\""))
                && list.items.iter().all(|component| self.list.items.contains(component))
        })
    }

    /// The first part of `request` that could be changed under this signature.
    fn unsigned_part(&self, request: &HttpRequest) -> Option<&'static str> {
        let has_target = self.covers("\"@target-uri\"") || self.covers("\"@request-target\"");
        let has_query =
            self.covers("\"@query\"") || base::covers_each_parameter(request, &self.list);
        let has_body = self.covers_body() || request.body.as_ref().is_none_or(|body| body.is_empty);
        let parts = [
            ("@method", self.covers("\"@method\"")),
            ("@path", has_target || self.covers("\"@path\"")),
            ("@query", has_target || has_query),
            ("content-digest", has_body),
        ];
        parts.into_iter().find(|(_, is_covered)| !is_covered).map(|(part, _)| part)
    }

    fn check_time(&self, rules: &Rules, now: UnixTime) -> Result<(), Fault> {
        let (created, expires) = (self.created, self.expires);
        // A structured integer has at most 15 digits.
        let (seconds, limit) = (expires - created, rules.max_validity);
        if seconds <= 0 || seconds.unsigned_abs() > limit {
            return Err(Fault::Validity { seconds, limit });
        }
        if created - CLOCK_SKEW > now.seconds() || expires + CLOCK_SKEW < now.seconds() {
            let [created, expires] = [created, expires].map(UnixTime::from_seconds);
            return Err(Fault::OutsideValidity { created, expires, now });
        }
        Ok(())
    }
}

/// A well-formed signature on a request. It is only a claim until [`Signature::verify`] accepts it.
#[derive(Clone, Debug)]
pub struct Signature {
    input: Input,
    directory: DirectoryUrl,
    unsigned_part: Option<&'static str>,
}

impl Signature {
    /// The request's first eight signatures with the tag `web-bot-auth`.
    pub fn all(request: &HttpRequest) -> Vec<Result<Self, Fault>> {
        Self::labelled(request).into_iter().map(|(_, signature)| signature).collect()
    }

    /// The same, each with its label.
    pub fn labelled(request: &HttpRequest) -> Vec<(String, Result<Self, Fault>)> {
        let read = |label: &str, input: Result<Input, Fault>| -> Result<Self, Fault> {
            let input = input?;
            let directory = signature_agent::directory(request, label, &input.list)?;
            Ok(Self { directory, unsigned_part: input.unsigned_part(request), input })
        };
        let all = Input::of_request(request).into_iter();
        all.map(|(label, input)| (label.clone(), read(&label, input))).collect()
    }

    /// Checks each signature against `keys`, which the verifier already holds, and gives its label and its key's id.
    /// The request need name no directory, and this says nothing of one that it does name.
    pub fn verify_with_keys(
        request: &HttpRequest,
        keys: &KeyDirectory,
        rules: &Rules,
        now: UnixTime,
    ) -> Vec<(String, Result<String, Fault>)> {
        let verify = |label: &str, input: Result<Input, Fault>| -> Result<String, Fault> {
            let input = input?;
            match signature_agent::directory(request, label, &input.list) {
                Err(fault) if fault.is_invalid() => return Err(fault),
                _ => input.check_time(rules, now)?,
            }
            match keys.find(&input.key_id, None, now) {
                Some(entry) if input.is_signed_by(&entry.key) => Ok(input.key_id),
                Some(_) => Err(Fault::Invalid),
                None => Err(Fault::KeyNotHeld(input.key_id)),
            }
        };
        let all = Input::of_request(request).into_iter();
        all.map(|(label, input)| (label.clone(), verify(&label, input))).collect()
    }

    /// The label and the signed bytes of each signature on the request, whatever its tag. This is for
    /// finding out why two parties disagree.
    pub fn bases(request: &HttpRequest) -> Vec<(String, Result<Vec<u8>, Fault>)> {
        let inputs = base::dictionary(request, "signature-input").unwrap_or_default();
        let build = |(label, entry): (sfv::Key, ListEntry)| match entry {
            ListEntry::InnerList(list) => {
                Some((label.as_str().into(), base::build(request, &list).map_err(Fault::Malformed)))
            }
            ListEntry::Item(_) => None,
        };
        inputs.into_iter().take(MAX_SIGNATURES).filter_map(build).collect()
    }

    /// The id of the key that is said to have signed.
    pub(crate) fn key_id(&self) -> &str {
        &self.input.key_id
    }

    /// Where that key is said to be published. Whoever sent the request chose it.
    pub fn directory(&self) -> &DirectoryUrl {
        &self.directory
    }

    /// Whether it covers the whole of the header `name`, which is in lower case.
    pub(crate) fn covers(&self, name: &str) -> bool {
        self.input.covers(&format!("\"{name}\""))
    }

    /// The first of the method, the path, the query and a known body that it does not cover.
    pub(crate) fn unsigned_part(&self) -> Option<&'static str> {
        self.unsigned_part
    }

    /// The checks that need no key. They are worth running before a fetch.
    pub fn check_time(&self, rules: &Rules, now: UnixTime) -> Result<(), Fault> {
        self.input.check_time(rules, now)
    }

    /// Checks it against `directory`, which must have come from [`Self::directory`].
    pub fn verify(
        &self,
        directory: &KeyDirectory,
        rules: &Rules,
        now: UnixTime,
    ) -> Result<SignedRequest, Fault> {
        self.check_time(rules, now)?;
        let (url, key_id) = (self.directory.clone(), self.input.key_id.clone());
        let Some(entry) = directory.find(&key_id, Some(&url), now) else {
            return Err(Fault::UnknownKey { url, key_id });
        };
        if !self.input.is_signed_by(&entry.key) {
            return Err(Fault::Invalid);
        }
        if rules.requires_proof && !entry.is_proved(now) {
            return Err(Fault::Unproved(url));
        }
        Ok(SignedRequest {
            directory: url,
            key_id,
            covers_body: self.input.covers_body(),
            digest: Digest::of(&self.input.base),
            nonce: base::text(&self.input.list.params, "nonce").map(String::from),
            expires: UnixTime::from_seconds(self.input.expires),
        })
    }
}

/// What a verified signature says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SignedRequest {
    /// Where its key is published.
    pub directory: DirectoryUrl,
    /// That key's thumbprint.
    pub key_id: String,
    /// With the key, what a replay is known by.
    pub nonce: Option<String>,
    /// That of the signed bytes, by which a replay is known if there is no nonce.
    pub digest: Digest,
    /// Whether it covers `Content-Digest`. That was compared with the body only if the [body](HttpRequest::body) was given.
    pub covers_body: bool,
    /// When it ends.
    pub expires: UnixTime,
}
