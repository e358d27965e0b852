//! The hosts that a program may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, ensure};
use url::Url;

/// Inside the sandbox, each allowed name has an address here, so that a program which ignores
/// `HTTPS_PROXY` still reaches the proxy. It is the range of AS112, which holds no real service. A private
/// range would not do, since careful programs refuse to connect to one.
const STAND_INS: [u8; 3] = [192, 31, 196];
/// As many as that range has addresses.
pub(crate) const MAX_HOSTS: usize = 254;

/// A name or an address, with the one port that is allowed or with none for any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    name: url::Host,
    port: Option<u16>,
    may_be_private: bool,
}

impl Host {
    /// Reads `HOST`, `HOST:PORT`, or a URL with either.
    pub fn parse(text: &str) -> Result<Self> {
        let rest = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest);
        // A scheme with no default port, so that a port of 80 is kept.
        let url = Url::parse(&format!("any://{rest}")).ok();
        let name = url.as_ref().and_then(|url| normalize(url.host_str()?));
        let name = name.with_context(|| format!("{text:?} is not a host"))?;
        Ok(Self { name, port: url.and_then(|url| url.port()), may_be_private: false })
    }

    /// Lets its name resolve to an address that is not public.
    #[must_use]
    pub fn private(self) -> Self {
        Self { may_be_private: true, ..self }
    }

    /// Whether it allows a connection to `other`.
    pub fn allows(&self, other: &Self) -> bool {
        self.name == other.name && self.port.is_none_or(|port| Some(port) == other.port)
    }

    pub(crate) fn at(name: &str, port: u16) -> Option<Self> {
        Some(Self { name: normalize(name)?, port: Some(port), may_be_private: false })
    }

    pub(crate) fn name(&self) -> String {
        self.name.to_string()
    }

    /// The ports on which it is reached with no proxy setting.
    pub(crate) fn direct_ports(&self) -> Vec<u16> {
        self.port.map_or(vec![80, 443], |port| vec![port])
    }

    /// An address that is given as such is what the user meant. A name is in somebody else's hands.
    pub(crate) fn may_resolve_to(&self, address: IpAddr) -> bool {
        match &self.name {
            url::Host::Domain(name) if name == "localhost" => address.is_loopback(),
            url::Host::Domain(_) => self.may_be_private || pinproof_io::net::is_public(address),
            _ => true,
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

fn normalize(name: &str) -> Option<url::Host> {
    url::Host::parse(name.strip_suffix('.').unwrap_or(name)).ok().filter(|_| name.len() <= 254)
}

/// Each allowed name, and its address inside the sandbox.
pub(crate) fn inner_addresses(hosts: &[Host]) -> Result<Vec<(String, Ipv4Addr)>> {
    ensure!(hosts.len() <= MAX_HOSTS, "at most {MAX_HOSTS} hosts can be allowed");
    let mut all: Vec<(String, Ipv4Addr)> = Vec::new();
    for (host, number) in hosts.iter().zip(1..) {
        let [a, b, c] = STAND_INS;
        let address = match &host.name {
            _ if all.iter().any(|(name, _)| *name == host.name()) => continue,
            url::Host::Domain(name) if name == "localhost" => Ipv4Addr::LOCALHOST,
            url::Host::Domain(_) => Ipv4Addr::new(a, b, c, number),
            url::Host::Ipv4(address) => *address,
            url::Host::Ipv6(_) => continue,
        };
        all.push((host.name(), address));
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_allows_its_own_name_in_any_spelling_and_no_other() {
        let allows =
            |rule, name, port| Host::parse(rule).unwrap().allows(&Host::at(name, port).unwrap());
        assert!(allows("API.test", "api.test.", 8443));
        assert!(allows("https://bücher.test/a", "xn--bcher-kva.test", 443));
        assert!(allows("127.0.0.1:80", "0x7f.1", 80));
        assert!(!allows("api.test:80", "api.test", 443));
        assert!(!allows("api.test", "v2.api.test", 443));
        assert!(!allows("localhost", "127.0.0.1", 80));
    }

    #[test]
    fn only_a_name_that_is_said_to_be_private_may_resolve_to_such_an_address() {
        let (name, local) = (Host::parse("api.test").unwrap(), Host::parse("localhost").unwrap());
        for address in ["10.0.0.1", "127.0.0.1", "::ffff:192.168.0.1", "fd00::1"] {
            assert!(!name.may_resolve_to(address.parse().unwrap()), "{address}");
            assert!(name.clone().private().may_resolve_to(address.parse().unwrap()));
        }
        assert!(name.may_resolve_to([1, 2, 3, 4].into()));
        assert!(
            local.may_resolve_to([127, 0, 0, 1].into())
                && !local.may_resolve_to([10, 0, 0, 1].into())
        );
    }
}
