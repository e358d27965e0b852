use std::fmt;

use pinproof_io::is_loopback;
use zeroize::Zeroizing;

use crate::Error;

/// How to get into a store: its API key or password, and whom to trust for its certificate.
#[derive(Clone, Default)]
#[must_use]
pub struct Access {
    secret: Option<Zeroizing<String>>,
    authorities: Option<Vec<u8>>,
    allows_clear_text: bool,
}

impl Access {
    /// No secret, and the system's certificate authorities.
    pub fn new() -> Self {
        Self::default()
    }

    /// The API key or password. It is sent only over TLS, or to a loopback address.
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self {
            secret: Some(Zeroizing::new(secret.into())).filter(|secret| !secret.is_empty()),
            ..self
        }
    }

    pub(crate) fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    /// Trusts the certificates in this PEM file in place of the system's.
    pub fn authorities(self, pem: Vec<u8>) -> Self {
        Self { authorities: Some(pem), ..self }
    }

    /// Lets the secret travel unencrypted to any host, for a network that encrypts by other means.
    pub fn allow_clear_text(self) -> Self {
        Self { allows_clear_text: true, ..self }
    }

    /// The secret, for an adapter to send to `host`. `remedy` says how to turn TLS on.
    pub fn expose_to(&self, host: &str, is_tls: bool, remedy: &str) -> Result<Option<&str>, Error> {
        match &self.secret {
            Some(_) if !is_tls && !self.allows_clear_text_to(host) => {
                Err(Error::invalid_setting(format!(
                    "refusing to send a key or password in clear to {host}: {remedy}, or set \
                 VECTORPIN_ALLOW_INSECURE_HTTP=1 if the network is encrypted by other means"
                )))
            }
            secret => Ok(secret.as_ref().map(|secret| secret.as_str())),
        }
    }

    /// Whether a secret may go to `host` without TLS.
    pub fn allows_clear_text_to(&self, host: &str) -> bool {
        self.allows_clear_text || is_loopback(host)
    }

    /// What [`Self::authorities`] was given.
    pub fn custom_authorities(&self) -> Option<&[u8]> {
        self.authorities.as_deref()
    }

    /// A server's `message`, which may repeat the secret, fit for a log.
    pub fn redact(&self, message: &str) -> String {
        let mut message = match &self.secret {
            Some(secret) => message.replace(&**secret, "[secret]"),
            None => message.into(),
        };
        message.truncate(message.floor_char_boundary(1000));
        message
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Access");
        shown.field("has_secret", &self.secret.is_some());
        shown.field("allows_clear_text", &self.allows_clear_text).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_in_clear_only_to_loopback() {
        let access = Access::new().secret("hunter2");
        for host in ["localhost", "LOCALHOST", "127.0.0.1", "127.8.9.1", "[::1]", "::1"] {
            assert_eq!(access.expose_to(host, false, "").unwrap(), Some("hunter2"));
        }
        for host in
            ["db.test", "127.0.0.1.db.test", "127.db.test", "localhost.db.test", "192.0.2.1"]
        {
            let refusal = access.expose_to(host, false, "use TLS").unwrap_err().to_string();
            assert!(refusal.contains("use TLS") && !refusal.contains("hunter2"), "{refusal}");
            assert_eq!(access.expose_to(host, true, "").unwrap(), Some("hunter2"));
            assert_eq!(Access::new().expose_to(host, false, "").unwrap(), None);
            let allowed = access.clone().allow_clear_text();
            assert_eq!(allowed.expose_to(host, false, "").unwrap(), Some("hunter2"));
        }
    }

    #[test]
    fn a_secret_is_never_shown() {
        let access = Access::new().secret("hunter2");
        assert!(!format!("{access:?}").contains("hunter2"));
        assert_eq!(access.redact("bad key hunter2"), "bad key [secret]");
    }
}
