//! What a proxy asks, in each proxy's own way.

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use percent_encoding::percent_decode_str;
use pinproof_core::agent::wba::HttpRequest;
use pinproof_tower::AgentGuard;

use super::PATH;

pub(super) struct Question {
    /// The request as the client sent it.
    pub request: HttpRequest,
    /// The capabilities that the proxy asks for.
    pub needed: Vec<String>,
    /// A trusted proxy's own name for the client's request.
    pub request_id: Option<String>,
}

impl Question {
    /// Envoy puts the client's path after ours, and the others put it in a header. Each passes on the client's own
    /// headers, so only one of the two is ever read. `None` for the second form with a final slash, which would
    /// otherwise be judged as a request for `/`.
    pub fn read(mut parts: Parts, is_trusted: bool) -> Option<Self> {
        let own_query = parts.uri.query().unwrap_or_default().to_owned();
        let has_uri = ["x-original-uri", "x-forwarded-uri"]
            .into_iter()
            .any(|name| parts.headers.contains_key(name));
        if parts.uri.path() == "/verify/" && (has_uri || own_query.contains("capability=")) {
            return None;
        }
        let own_target = parts.uri.path_and_query().map_or("", |target| target.as_str());
        if let Some(target) = own_target.strip_prefix(PATH).filter(|rest| rest.starts_with('/')) {
            let request = AgentGuard::read(&parts).as_sent(parts.method.as_str(), "https", target);
            return Some(Self { request, needed: Vec::new(), request_id: None });
        }

        if let Some(host) = forwarded_host(&parts.headers).filter(|_| is_trusted) {
            parts.headers.insert(header::HOST, host);
            // Over HTTP/2 the URI has a host too, which would win.
            parts.uri = Uri::default();
        }
        let own_method = parts.method.as_str();
        let method = forwarded(&parts.headers, "method").unwrap_or(Some(own_method));
        let original = method.zip(forwarded(&parts.headers, "uri").flatten());
        // With no path, no route matches and none is public.
        let (method, target) = original.unwrap_or((own_method, "*"));
        let request = AgentGuard::read(&parts).as_sent(method, "https", target);

        // Unless it is given a query of its own, Caddy repeats the client's, less any fragment.
        let unfragmented = target.split('#').next().unwrap_or_default();
        let is_clients = unfragmented.split_once('?').is_some_and(|(_, query)| query == own_query);
        let (mut needed, mut request_id) = (Vec::new(), None);
        for parameter in own_query.split('&').filter(|_| !own_query.is_empty()) {
            let capabilities = match parameter.split_once('=') {
                // This always counts, or a client could cancel the proxy's query by sending the same one.
                Some(("capability", value)) => value,
                _ if is_clients => continue,
                Some(("request_id", id)) if !id.is_empty() => {
                    let is_proxys = original.is_some() && !target.contains(parameter);
                    request_id = (is_trusted && is_proxys).then(|| id.to_owned());
                    continue;
                }
                // A misspelt name is taken for a capability too, and fails as one, so that it opens nothing.
                _ => parameter,
            };
            let capabilities = percent_decode_str(capabilities).decode_utf8_lossy();
            needed.extend(capabilities.split(',').map(String::from));
        }
        Some(Self { request, needed, request_id })
    }
}

/// The client's method or URI, if the proxy gives it. A proxy that sets the one name passes on the client's forgery
/// of the other, so the inner value is `None` unless they agree.
fn forwarded<'a>(headers: &'a HeaderMap, part: &str) -> Option<Option<&'a str>> {
    let names = [format!("x-original-{part}"), format!("x-forwarded-{part}")];
    let mut all = names.into_iter().flat_map(|name| headers.get_all(name));
    let first = all.next()?;
    Some(first.to_str().ok().filter(|_| all.all(|other| other == first)))
}

/// The last entry, since whatever comes before it may be the client's.
fn forwarded_host(headers: &HeaderMap) -> Option<HeaderValue> {
    let line = headers.get_all("x-forwarded-host").iter().next_back()?;
    let host = line.as_bytes().rsplit(|&byte| byte == b',').next()?;
    HeaderValue::from_bytes(host.trim_ascii()).ok()
}
