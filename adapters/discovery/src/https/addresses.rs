//! Where a connection may go. A token names its issuer, so whoever makes one chooses the host.

use std::io;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use pinproof_core::agent::Domain;
use pinproof_io::net::is_public;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::SetupError;

const HTTPS_PORT: u16 = 443;

/// curl's `HOST1:PORT1:HOST2:PORT2`: for the first two, connect to the last two. An empty part
/// matches, or keeps, anything. The certificate must still be for the first host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectTo {
    from: (Option<Domain>, Option<u16>),
    to: (Option<String>, Option<u16>),
}

impl FromStr for ConnectTo {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        fn part<T: FromStr>(text: &str) -> Option<Option<T>> {
            if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) }
        }
        let parse = || {
            let (host, rest) = text.split_once(':')?;
            let (port, rest) = rest.split_once(':')?;
            let (to_host, to_port) = rest.rsplit_once(':')?;
            let to_host = to_host.trim_start_matches('[').trim_end_matches(']');
            Some(Self { from: (part(host)?, part(port)?), to: (part(to_host)?, part(to_port)?) })
        };
        parse().ok_or_else(|| {
            SetupError(
                "expected HOST1:PORT1:HOST2:PORT2, such as example.com:443:127.0.0.1:8443".into(),
            )
        })
    }
}

type Lookup = dyn Fn(String, u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync;

/// Resolves names for the connector, which dials only what this returns. So the address that is
/// checked is the one that is used, however the name's records change.
#[derive(Clone)]
pub(super) struct FilteringResolver {
    rules: Arc<[ConnectTo]>,
    allows_private: bool,
    lookup: Arc<Lookup>,
}

impl FilteringResolver {
    pub fn new(rules: Vec<ConnectTo>, allows_private: bool) -> Self {
        let lookup = |host, port| {
            async move { Ok(tokio::net::lookup_host((host, port)).await?.collect()) }.boxed()
        };
        Self { rules: rules.into(), allows_private, lookup: Arc::new(lookup) }
    }

    pub fn rule_for(&self, host: &str) -> Option<&ConnectTo> {
        self.rules.iter().find(|ConnectTo { from: (name, port), .. }| {
            name.as_ref().is_none_or(|name| name.as_str() == host)
                && port.is_none_or(|port| port == HTTPS_PORT)
        })
    }

    /// Fails with [`io::ErrorKind::PermissionDenied`] if any of the name's addresses is refused.
    pub async fn addresses(&self, host: &str) -> io::Result<Vec<SocketAddr>> {
        let (named, port) = self.rule_for(host).map(|rule| rule.to.clone()).unwrap_or_default();
        // A host that the operator named is theirs to choose.
        let is_checked = !self.allows_private && named.is_none();
        let addresses =
            (self.lookup)(named.unwrap_or_else(|| host.into()), port.unwrap_or(HTTPS_PORT)).await?;
        if is_checked && !addresses.iter().all(|address| is_public(address.ip())) {
            // Without the address, which would map the private network for whoever sent the token.
            let refusal = format!("{host} resolves to an address that is not public");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, refusal));
        }
        Ok(addresses)
    }
}

impl Resolve for FilteringResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        async move { Ok(Box::new(resolver.addresses(name.as_str()).await?.into_iter()) as Addrs) }
            .boxed()
    }
}

#[cfg(test)]
mod tests {
    //! Names are resolved by a fake, and nothing is dialled.

    use std::sync::Mutex;

    use super::*;

    /// Answers each look-up with the next group of addresses.
    fn resolver(rules: &[&str], answers: &[&str]) -> FilteringResolver {
        let answers: Vec<String> = answers.iter().rev().map(ToString::to_string).collect();
        let answers = Mutex::new(answers);
        let lookup = move |_, port| {
            let answer = answers.lock().unwrap().pop().unwrap();
            let addresses =
                answer.split(' ').map(|address| SocketAddr::new(address.parse().unwrap(), port));
            std::future::ready(Ok(addresses.collect())).boxed()
        };
        FilteringResolver {
            lookup: Arc::new(lookup),
            ..FilteringResolver::new(
                rules.iter().map(|rule| rule.parse().unwrap()).collect(),
                false,
            )
        }
    }

    #[tokio::test]
    async fn each_connection_gets_only_addresses_that_were_checked_for_it() {
        let resolver = resolver(&[], &["1.2.3.4", "10.0.0.1", "1.2.3.4 10.0.0.1"]);
        assert_eq!(resolver.addresses("a.test").await.unwrap(), ["1.2.3.4:443".parse().unwrap()]);
        for _ in 0..2 {
            assert_eq!(
                resolver.addresses("a.test").await.unwrap_err().kind(),
                io::ErrorKind::PermissionDenied
            );
        }
    }

    #[tokio::test]
    async fn only_a_host_that_the_operator_named_may_be_private() {
        let resolver =
            resolver(&["a.test:80:x:1", "A.test:443:[::1]:8443", ":::8443"], &["::1", "10.0.0.1"]);
        assert_eq!(resolver.addresses("a.test").await.unwrap(), ["[::1]:8443".parse().unwrap()]);
        assert_eq!(
            resolver.addresses("b.test").await.unwrap_err().kind(),
            io::ErrorKind::PermissionDenied
        );
    }
}
