//! Where a URL leads.

use std::collections::HashSet;
use std::fmt;

use pinproof_core::encoding::Printable;
use url::Url;

use crate::secrets::masked;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Named(String, Option<u16>),
    /// No parser reads it, or two could read it differently. Nothing allows it.
    Unclear,
    /// Something connects, and gives no URL. Nothing allows it.
    Unnamed,
}

impl Host {
    /// The host of a URL that has one. `None` for other text.
    pub fn of_url(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once(':')?;
        let is_web = ["http", "https", "ws", "wss", "ftp"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(scheme));
        let is_scheme = scheme.len() > 1
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        match rest.strip_prefix("//") {
            Some(rest) if is_scheme => {
                let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
                // Such as sqlite:///a.db.
                (is_web || !authority.is_empty()).then(|| Self::of_authority(authority, scheme))
            }
            // Browsers do without the slashes.
            None if is_web && !rest.starts_with(' ') => Some(Self::Unclear),
            _ => None,
        }
    }

    /// The host of text that is known to be an address, with or without a scheme.
    pub fn of_address(text: &str) -> Self {
        let bare = || {
            Self::of_authority(
                text.trim()
                    .trim_start_matches('/')
                    .split(['/', '?', '#'])
                    .next()
                    .unwrap_or_default(),
                "",
            )
        };
        Self::of_url(text).unwrap_or_else(bare)
    }

    /// An entry of `allowed_network`. With no port, it allows any.
    pub fn allowed(text: &str) -> Option<Self> {
        let bare = text.split_once("://").map_or(text, |(_, rest)| rest);
        Some(Self::of_address(bare)).filter(|host| *host != Self::Unclear)
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::Named(name, _) = self { Some(name) } else { None }
    }

    pub fn is_among(&self, allowed: &HashSet<Self>) -> bool {
        let Self::Named(name, _) = self else { return false };
        allowed.contains(self) || allowed.contains(&Self::Named(name.clone(), None))
    }

    fn of_authority(authority: &str, scheme: &str) -> Self {
        // A browser ends the host at a backslash and drops tabs, and curl does neither.
        let is_ambiguous = authority
            .contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control())
            || authority.matches('@').count() > 1;
        let url = Url::parse(&format!("http://{authority}/")).ok().filter(|_| !is_ambiguous);
        let Some((name, port)) = url.as_ref().and_then(|url| Some((url.host_str()?, url.port())))
        else {
            return Self::Unclear;
        };
        let usual = match scheme.to_ascii_lowercase().as_str() {
            _ if authority.ends_with(":80") => Some(80),
            "http" | "ws" => Some(80),
            "https" | "wss" => Some(443),
            _ => None,
        };
        Self::Named(name.strip_suffix('.').unwrap_or(name).into(), port.or(usual))
    }
}

/// Only the name, since the rest of a URL can hold a secret.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name, port) => {
                Printable::new(&masked(name)).cut(120).fmt(f)?;
                port.filter(|port| ![80, 443].contains(port))
                    .map_or(Ok(()), |port| write!(f, ":{port}"))
            }
            Self::Unnamed => f.write_str("a host that it does not name"),
            Self::Unclear => {
                f.write_str("an address that can be read in more than one way, or in none")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_that_would_be_contacted_is_allowed() {
        let allowed = ["API.example.com", "db.test:5432", "https://bücher.test/x"];
        let allowed = allowed.into_iter().filter_map(Host::allowed).collect();
        for (address, is_allowed) in [
            ("https://api.example.com:8443/v1?to=https://b.test", true),
            ("HTTPS://user:x@Api.Example.com./", true),
            ("api.example.com/v1", true),
            ("postgres://db.test:5432/a", true),
            ("http://xn--bcher-kva.test", true),
            ("https://db.test/", false),
            ("https://api.example.com:x@b.test/", false),
            ("https://b.test#@api.example.com", false),
            (r"https://api.example.com\@b.test/", false),
            (r"https://b.test\@api.example.com/", false),
            ("https://a@b.test@api.example.com/", false),
            ("https://api.exam\tple.com/", false),
            ("https://v2.api.example.com/", false),
            ("https:b.test", false),
            ("https:///b.test", false),
            ("", false),
        ] {
            assert_eq!(Host::of_address(address).is_among(&allowed), is_allowed, "{address}");
        }
    }
}
