use std::{fmt, sync::Arc};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sfv::{Dictionary, ListEntry, Parser};

use super::body::Body;
use super::{DIRECTORY_TAG, DirectoryUrl, HttpRequest, PublicKey, REQUEST_TAG, base};
use crate::UnixTime;
use crate::encoding::Printable;
use crate::keys::{Signer, SignerError};

/// Why a request was not signed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SignError {
    #[error("cannot sign the request: {}", Printable::new(.0))]
    Input(String),
    #[error("the signer failed: {0}")]
    Signer(SignerError),
}

/// What a signature covers beside the authority, the directory, the method, the path and the body.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Headers, by name.
    pub headers: Vec<String>,
    /// Parameters of the query, by their decoded names.
    pub query_parameters: Vec<String>,
    /// Whether the whole query is covered. By default it is, even when there is none, so that none can be added.
    pub query: bool,
    /// How long the signature lasts, in seconds. By default 300.
    pub validity: u32,
    /// Whether `Signature-Agent` is a bare string, as older verifiers expect.
    pub is_legacy: bool,
}

impl Default for Coverage {
    fn default() -> Self {
        let (headers, query_parameters) = (Vec::new(), Vec::new());
        Self { headers, query_parameters, query: true, validity: 300, is_legacy: false }
    }
}

/// An Ed25519 key that signs requests, and the directory that lists it. Use the key for nothing else.
#[derive(Clone)]
pub struct RequestSigner {
    signer: Arc<dyn Signer>,
    directory: DirectoryUrl,
}

/// Headers to add, by name.
type Headers = Vec<(&'static str, String)>;

impl RequestSigner {
    /// `directory` must list the key.
    pub fn new(signer: impl Signer + 'static, directory: DirectoryUrl) -> Self {
        Self { signer: Arc::new(signer), directory }
    }

    /// The public half of the key.
    pub fn public_key(&self) -> PublicKey {
        self.signer.public_key().into()
    }

    /// `Signature-Agent`, `Signature-Input` and `Signature` for `request`, and `Content-Digest` if it has a
    /// [body](HttpRequest::body) and lacks that header. `nonce` must be fresh each time.
    pub fn sign(
        &self,
        request: &HttpRequest,
        coverage: &Coverage,
        now: UnixTime,
        nonce: &[u8; 64],
    ) -> Result<Headers, SignError> {
        let refuse = |reason: &str| Err(SignError::Input(reason.into()));
        if !(1..=86_400).contains(&coverage.validity) {
            return refuse("a signature lasts from 1 to 86400 seconds");
        }
        if ["signature-agent", "signature-input", "signature"]
            .iter()
            .any(|name| request.joined(name).is_some())
        {
            return refuse("it has a signature already");
        }
        let is_name = |name: &String| {
            name.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
        };
        if !coverage.headers.iter().all(is_name) {
            return refuse("a header's name has a character that none may have");
        }
        let url = match self.directory.is_origin {
            true => format!("https://{}", self.directory.host()),
            // Unlike a path, a query can hold a backslash.
            false => self.directory.location().replace('\\', "%5C"),
        };
        let (agent, member) = match (coverage.is_legacy, self.directory.is_origin) {
            (true, _) if !self.directory.is_well_known() => {
                return refuse("a bare Signature-Agent can name only an origin's usual directory");
            }
            (true, _) => (format!("\"{url}\""), ""),
            (false, true) => (format!("sig1=\"{url}\""), ";key=\"sig1\""),
            (false, false) => (format!("sig1=\"{url}\";type=jwks_uri"), ";key=\"sig1\""),
        };
        let mut added: Headers = vec![("Signature-Agent", agent)];
        let mut headers: Vec<String> =
            coverage.headers.iter().map(|name| name.to_ascii_lowercase()).collect();
        if let Some(body) = request.body.as_ref().filter(|body| !body.is_empty) {
            if request.joined("content-digest").is_none() {
                added.push(("Content-Digest", body.header()));
            } else if !body.matches(request) {
                return refuse("its Content-Digest is not that of its body");
            }
            headers.retain(|name| name != "content-digest");
            headers.push("content-digest".into());
        }
        let mut components =
            vec![format!(r#""@authority" "signature-agent"{member} "@method" "@path""#)];
        components.extend(coverage.query.then(|| "\"@query\"".into()));
        let parameter =
            |name: &String| format!(r#""@query-param";name="{}""#, base::percent_encoded(name));
        components.extend(coverage.query_parameters.iter().map(parameter));
        components.extend(headers.iter().map(|name| format!("\"{name}\"")));
        let (created, expires) =
            (now.seconds(), now.seconds().saturating_add(coverage.validity.into()));
        let input = format!(
            r#"sig1=({});created={created};keyid="{}";alg="ed25519";expires={expires};nonce="{}";tag="{REQUEST_TAG}""#,
            components.join(" "),
            self.public_key().id(),
            STANDARD.encode(nonce),
        );
        let sent =
            added.iter().fold(request.clone(), |sent, (name, value)| sent.header(name, value));
        let signature = self.signature(&sent, &input)?;
        added.extend([("Signature-Input", input), ("Signature", signature)]);
        Ok(added)
    }

    /// The headers by which `signers` show that `authority` may list them in the directory `body`, for a day.
    pub fn prove(
        signers: &[Self],
        authority: &str,
        body: &[u8],
        now: UnixTime,
    ) -> Result<Headers, SignError> {
        let digest = Body::new(body).header();
        let message =
            HttpRequest::new("GET", "https", authority, "/").header("content-digest", &digest);
        let (created, expires) = (now.seconds(), now.seconds().saturating_add(86_400));
        let (mut inputs, mut signatures) = (Vec::new(), Vec::new());
        for (index, signer) in signers.iter().enumerate() {
            let input = format!(
                r#"binding{index}=("@authority";req "content-digest");created={created};expires={expires};keyid="{}";tag="{DIRECTORY_TAG}""#,
                signer.public_key().id()
            );
            signatures.push(signer.signature(&message, &input)?);
            inputs.push(input);
        }
        let proofs = [("Signature-Input", inputs.join(", ")), ("Signature", signatures.join(", "))];
        Ok([("Content-Digest", digest)]
            .into_iter()
            .chain(proofs.into_iter().filter(|_| !signers.is_empty()))
            .collect())
    }

    /// The member of `Signature` for one of `Signature-Input`, which is read as a verifier would read it.
    fn signature(&self, message: &HttpRequest, input: &str) -> Result<String, SignError> {
        let parsed = Parser::new(input)
            .parse::<Dictionary>()
            .ok()
            .and_then(|members| members.into_iter().next());
        let Some((label, ListEntry::InnerList(list))) = parsed else {
            return Err(SignError::Input("its parameters cannot be written".into()));
        };
        let base = base::build(message, &list).map_err(SignError::Input)?;
        let signature = self.signer.sign(&base).map_err(SignError::Signer)?;
        Ok(format!("{}=:{}:", label.as_str(), STANDARD.encode(signature)))
    }
}

impl fmt::Debug for RequestSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RequestSigner({} at {})", self.public_key().id(), self.directory)
    }
}
