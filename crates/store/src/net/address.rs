use std::fmt;

use pinproof_core::encoding::Printable;
use url::Url;

use crate::Error;

/// Where a server is. It holds no secret, and is shown as an `http` or `https` URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name, or an IP address as a URL spells it.
    pub host: String,
    /// `None` for the store's usual one.
    pub port: Option<u16>,
    /// Whether to use TLS.
    pub is_tls: bool,
    /// Empty, or a prefix such as `/chroma`.
    pub path: String,
    options: Vec<(String, String)>,
}

impl Address {
    /// Reads `STORE://host:port?option=value`. `STORE+https://`, `STOREs://` and `https://` mean TLS.
    ///
    /// An error never repeats the location, which may hold a secret by mistake.
    pub fn parse(location: &str, store: &str, options: &[&str]) -> Result<Self, Error> {
        let invalid =
            |why: &dyn fmt::Display| Error::invalid_setting(format!("the location {why}"));
        let (scheme, rest) = location.trim().split_once("://").unwrap_or(("http", location.trim()));
        let scheme = scheme.to_ascii_lowercase();
        let is_tls = match scheme.strip_prefix(store).unwrap_or(&scheme) {
            "" | "http" | "+http" => false,
            "s" | "https" | "+https" => true,
            _ => return Err(invalid(&format!("must start with {store}:// or {store}+https://"))),
        };
        // Under a scheme that it knows, the parser would drop the port 80 or 443.
        let url = Url::parse(&format!("store://{rest}"))
            .map_err(|error| invalid(&format!("is not a URL: {error}")))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid(&"holds a user or a key; give the key in the environment"));
        }
        let given: Vec<_> = url.query_pairs().into_owned().collect();
        if let Some((name, _)) = given.iter().find(|(name, _)| !options.contains(&&**name)) {
            let known = if options.is_empty() { "none".into() } else { options.join(", ") };
            let name = Printable::quoted(name).cut(12);
            return Err(invalid(&format!("has the option {name}; the options are: {known}")));
        }
        let host = url.host_str().filter(|host| !host.is_empty());
        let host = host.ok_or_else(|| invalid(&"names no host"))?.to_ascii_lowercase();
        let path = url.path().trim_end_matches('/').into();
        Ok(Self { host, port: url.port(), is_tls, path, options: given })
    }

    /// The value of an option.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(found, _)| found == name).map(|(_, value)| &**value)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "https" } else { "http" };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "{scheme}://{}{port}{}", self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_its_url() {
        for (location, url) in [
            ("qdrant://Db.test:6334/", "http://db.test:6334"),
            ("QDRANT+HTTPS://db.test:443", "https://db.test:443"),
            ("qdrants://[::1]", "https://[::1]"),
            ("http://db.test:80/under/", "http://db.test:80/under"),
            ("localhost:6333", "http://localhost:6333"),
        ] {
            assert_eq!(Address::parse(location, "qdrant", &[]).unwrap().to_string(), url);
        }
    }

    #[test]
    fn a_refusal_does_not_repeat_a_secret() {
        for location in [
            "qdrant://user:hunter2@db.test",
            "qdrant://hunter2@db.test",
            "qdrant://db.test?api_key=hunter2",
            "qdrant://db.test:hunter2",
            "ftp://hunter2",
            "qdrant://",
        ] {
            let refusal = Address::parse(location, "qdrant", &[]).unwrap_err().to_string();
            assert!(
                refusal.starts_with("the location") && !refusal.contains("hunter2"),
                "{refusal}"
            );
        }
    }
}
