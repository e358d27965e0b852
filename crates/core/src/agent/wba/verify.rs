//! Reading a request's signatures, and checking one against its directory.

use sfv::{FieldType, InnerList, Item, ListEntry, Parser};

use super::{DirectoryUrl, HttpRequest, KeyDirectory, PublicKey, REQUEST_TAG, base};
use crate::UnixTime;
use crate::agent::{CLOCK_SKEW, SourceError};
use crate::encoding::Printable;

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
}

impl Fault {
    /// Whether a check failed, as opposed to there being no signature or no key to check it with.
    pub fn is_invalid(&self) -> bool {
        !matches!(
            self,
            Self::Unsigned | Self::Directory { .. } | Self::UnknownKey { .. } | Self::Unproved(_)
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
    /// The first `limit` with this tag.
    pub(crate) fn all(message: &HttpRequest, tag: &str, limit: usize) -> Vec<Result<Self, String>> {
        let headers = ["signature-input", "signature"].map(|name| base::dictionary(message, name));
        let (inputs, signatures) = match headers {
            [Ok(inputs), Ok(signatures)] => (inputs, signatures),
            [Err(error), _] | [_, Err(error)] => return vec![Err(error)],
        };
        let tagged = inputs.into_iter().filter_map(|(label, entry)| match entry {
            ListEntry::InnerList(list) if base::text(&list.params, "tag") == Some(tag) => {
                Some((label, list))
            }
            _ => None,
        });
        tagged
            .take(limit)
            .map(|(label, list)| Self::read(message, list, signatures.get(&label)))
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

    /// The directory that the one covered member of `Signature-Agent` names.
    fn directory(&self, request: &HttpRequest) -> Result<DirectoryUrl, Fault> {
        let mut covered =
            self.list.items.iter().filter(|component| base::name(component) == "signature-agent");
        let (Some(component), None) = (covered.next(), covered.next()) else {
            return Err(Fault::Uncovered("exactly one Signature-Agent"));
        };
        let member = match base::text(&component.params, "key") {
            Some(key) => base::dictionary(request, "signature-agent")
                .ok()
                .and_then(|members| members.get(key).cloned()),
            // The legacy form, in which the header is a bare string.
            None => (request.joined("signature-agent"))
                .and_then(|value| Parser::new(&value).parse::<Item>().ok().map(ListEntry::from)),
        };
        let url = match &member {
            Some(ListEntry::Item(item)) => base::name(item),
            _ => "",
        };
        url.parse().map_err(|error| Fault::Malformed(format!("Signature-Agent: {error}")))
    }
}

/// A well-formed signature on a request. It is only a claim until [`Signature::verify`] accepts it.
#[derive(Clone, Debug)]
pub struct Signature {
    input: Input,
    directory: DirectoryUrl,
}

impl Signature {
    /// The request's first eight signatures with the tag `web-bot-auth`.
    pub fn all(request: &HttpRequest) -> Vec<Result<Self, Fault>> {
        let read = |input: Result<Input, String>| {
            let input = input.map_err(Fault::Malformed)?;
            if !input.covers("\"@authority\"") && !input.covers("\"@target-uri\"") {
                return Err(Fault::Uncovered("@authority or @target-uri"));
            }
            Ok(Self { directory: input.directory(request)?, input })
        };
        Input::all(request, REQUEST_TAG, MAX_SIGNATURES).into_iter().map(read).collect()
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

    /// The checks that need no key. They are worth running before a fetch.
    pub fn check_time(&self, rules: &Rules, now: UnixTime) -> Result<(), Fault> {
        let (created, expires) = (self.input.created, self.input.expires);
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

    /// Checks it against `directory`, which must have come from [`Self::directory`].
    pub fn verify(
        &self,
        directory: &KeyDirectory,
        rules: &Rules,
        now: UnixTime,
    ) -> Result<SignedRequest, Fault> {
        self.check_time(rules, now)?;
        let (url, key_id) = (self.directory.clone(), self.input.key_id.clone());
        let Some(entry) = directory.find(&key_id, now) else {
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
    /// When it ends.
    pub expires: UnixTime,
}
