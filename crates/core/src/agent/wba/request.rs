use std::fmt;

use super::body::Body;
use crate::encoding::{DocumentError, Printable};

/// As much of an HTTP request as a signature can cover. Nothing in it is decoded or tidied.
#[derive(Clone, PartialEq, Eq)]
pub struct HttpRequest {
    method: String,
    scheme: String,
    authority: String,
    target: String,
    headers: Vec<(String, Vec<u8>)>,
    /// `None` if it has not been seen.
    pub(super) body: Option<Body>,
}

impl HttpRequest {
    /// `target` is the path and the query, exactly as they are sent.
    pub fn new(method: &str, scheme: &str, authority: &str, target: &str) -> Self {
        let (scheme, authority) = (scheme.to_ascii_lowercase(), authority.to_ascii_lowercase());
        let default_port = if scheme == "http" { ":80" } else { ":443" };
        // A host with a path in it could pass for the start of the path that was signed.
        let is_host = !authority.contains(['/', '?', '#', '@', ' ']);
        let authority =
            if is_host { authority.strip_suffix(default_port).unwrap_or(&authority) } else { "" }
                .into();
        let target = if target.is_empty() || target.starts_with('?') {
            format!("/{target}")
        } else {
            target.into()
        };
        Self { method: method.into(), scheme, authority, target, headers: Vec::new(), body: None }
    }

    /// A request for an absolute URL.
    pub fn to(method: &str, url: &str) -> Result<Self, DocumentError> {
        let whole = url.split('#').next().unwrap_or_default();
        let (scheme, rest) = whole.split_once("://").unwrap_or_default();
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let is_http = ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        if is_http
            && !authority.is_empty()
            && !authority.contains('@')
            && url.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Ok(Self::new(method, scheme, authority, target));
        }
        let problem = "is not an http or https URL in ASCII, with no user name";
        Err(DocumentError::whole(format_args!("{} {problem}", Printable::quoted(url))))
    }

    /// Adds a header's line.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.as_ref().trim_ascii().into()));
        self
    }

    /// Adds the whole body, which may be empty, with any `Content-Encoding` still on it. A signer then covers it,
    /// and a verifier checks it. Until then neither does.
    #[must_use]
    pub fn body(self, bytes: &[u8]) -> Self {
        Self { body: Some(Body::new(bytes)), ..self }
    }

    /// Whether [`Self::body`] has been given.
    pub fn is_body_known(&self) -> bool {
        self.body.is_some()
    }

    /// The same request as its client made it, before a proxy changed these.
    #[must_use]
    pub fn as_sent(self, method: &str, scheme: &str, target: &str) -> Self {
        Self {
            headers: self.headers,
            body: self.body,
            ..Self::new(method, scheme, &self.authority, target)
        }
    }

    /// The method.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// The host in lower case, and the port unless it is the scheme's own.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// The path and the query.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The path.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The query, without its `?`.
    pub(crate) fn query(&self) -> Option<&str> {
        self.target.split_once('?').map(|(_, query)| query)
    }

    /// The value of each line of the header `name`, which is in lower case.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(move |(own, _)| own == name).map(|(_, value)| &value[..])
    }

    /// All those lines as one value.
    pub fn joined(&self, name: &str) -> Option<Vec<u8>> {
        let lines: Vec<_> = self.values(name).collect();
        (!lines.is_empty()).then(|| lines.join(&b", "[..]))
    }
}

/// Leaves out the headers and the query, with which a log would hold a usable token.
impl fmt::Debug for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HttpRequest({:?} {:?} {:?})", self.method, self.authority, self.path())
    }
}
