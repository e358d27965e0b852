//! The look-up of a domain's `_agentpin` TXT record.

use std::net::SocketAddr;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::RData;
use pinproof_core::agent::{Discovery, SourceError, TxtRecord};

use crate::SetupError;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Checks discovery documents against DNS. Answers are cached for their time to live. DNSSEC is left to
/// the resolver that is asked.
pub struct Dns(TokioResolver);

impl Dns {
    /// Asks `server`, or else the system's resolvers.
    pub fn new(server: Option<SocketAddr>) -> Result<Self, SetupError> {
        let builder = match server {
            Some(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server
                    .connections
                    .iter_mut()
                    .for_each(|connection| connection.port = address.port());
                let config = ResolverConfig::from_name_servers(vec![server]);
                Ok(TokioResolver::builder_with_config(config, TokioRuntimeProvider::default()))
            }
            None => TokioResolver::builder_tokio(),
        };
        let resolver = builder.and_then(|builder| builder.build());
        resolver.map(Self).map_err(|error| SetupError(format!("cannot set up DNS: {error}")))
    }

    /// Passes if the domain has no record, or one that names a key of `discovery`.
    pub async fn check(&self, discovery: &Discovery) -> Result<(), SourceError> {
        let name = TxtRecord::name(discovery.entity());
        let failed =
            |cause: String| SourceError::Unavailable(format!("the TXT record at {name}: {cause}"));
        let lookup = tokio::time::timeout(TIMEOUT, self.0.txt_lookup(name.as_str())).await;
        let answer = match lookup.map_err(|_| failed(format!("no answer within {TIMEOUT:?}")))? {
            Err(error) if error.is_no_records_found() => return Ok(()),
            answer => answer.map_err(|error| failed(error.to_string()))?,
        };
        let records = answer.answers().iter().filter_map(|record| match &record.data {
            RData::TXT(text) => Some(String::from_utf8_lossy(&text.txt_data.concat()).into_owned()),
            _ => None,
        });
        Ok(TxtRecord::check(&records.collect::<Vec<_>>(), discovery)?)
    }
}
