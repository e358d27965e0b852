//! The flags that get the trusted keys from a domain.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use pinproof_cli::files::{read, read_key, read_pem};
use pinproof_core::agent::{
    Audience, Bundle, BundleTrust, Domain, Issuers, Policy, PublicKey, VectorKeys,
};
use pinproof_core::encoding::Printable;
use pinproof_core::keys::KeyRing;
use pinproof_discovery::{
    ConnectTo, Error, Https, HttpsOptions, PinStore, Sources, Verifier, WithVectorKeys,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Keys from a domain, over HTTPS unless a bundle is given")]
pub struct DomainKeys {
    /// Trust the vector keys that this domain publishes and has not revoked
    #[arg(long, value_name = "DOMAIN", conflicts_with_all = ["public_key", "keyring"])]
    trust: Option<Domain>,
    /// Remember the domain's keys and revocations in this file, as `agentpin verify` does, and refuse
    /// a domain that goes back on them [default: in the state folder]
    #[arg(long, value_name = "FILE", requires = "trust")]
    pin_store: Option<PathBuf>,
    /// Remember nothing of the domain, so that swapped keys and undone revocations pass
    #[arg(long, requires = "trust", conflicts_with = "pin_store")]
    no_pin_store: bool,
    /// Require the domain's revocation list to be signed
    #[arg(long, requires = "trust")]
    require_signed_revocations: bool,
    /// Refuse a revocation list that is older than this
    #[arg(long, value_name = "SECONDS", requires = "trust")]
    max_revocation_age: Option<u64>,
    /// Take the domain's documents from this bundle
    #[arg(long, value_name = "FILE", requires = "trust")]
    trust_bundle: Option<PathBuf>,
    /// The public key that must have signed the bundle
    #[arg(long, value_name = "FILE", requires = "trust_bundle")]
    bundle_key: Option<PathBuf>,
    /// The domain's key ring [default: DOMAIN.vectorpin-keys.json beside the bundle]
    #[arg(long, value_name = "FILE", requires = "trust_bundle")]
    vector_keys: Option<PathBuf>,
    /// For the domain, also trust the PEM certificates in this file
    #[arg(long, value_name = "FILE", requires = "trust")]
    trust_ca_cert: Vec<PathBuf>,
    /// As in curl, such as example.com:443:127.0.0.1:8443. A host named here may be private
    #[arg(long, value_name = "HOST1:PORT1:HOST2:PORT2", requires = "trust")]
    connect_to: Vec<ConnectTo>,
    /// Let the domain resolve to a private or loopback address
    #[arg(long, requires = "trust")]
    allow_private_addresses: bool,
}

impl DomainKeys {
    /// The domain's keys, if one was named.
    pub async fn ring(&self) -> Result<Option<KeyRing>> {
        let Some(domain) = &self.trust else { return Ok(None) };
        let sources = match &self.trust_bundle {
            Some(path) => Sources::new().then(self.bundle(path, domain)?),
            None => Sources::new().then(self.https()?),
        };
        let policy = Policy::new(Issuers::Only(vec![domain.clone()]), Audience::Unchecked);
        let policy = self.max_revocation_age.into_iter().fold(policy, Policy::max_revocation_age);
        let policy = if self.require_signed_revocations {
            policy.require_signed_revocations()
        } else {
            policy
        };
        let pins = pinproof_cli::pins::file(self.pin_store.as_deref(), self.no_pin_store)?;
        let pins = pins.map_or_else(PinStore::in_memory, PinStore::file);
        match Verifier::new(sources, policy, pins).vector_keys(domain, pinproof_io::now()).await {
            Ok(ring) => Ok(Some(ring)),
            Err(Error::Rejected(why)) => {
                Err(anyhow!("cannot trust {domain}: [{}] {why}", why.code()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// As [`Self::ring`], for a command that signs with the key `kid`.
    pub async fn ring_with(&self, kid: &str) -> Result<Option<KeyRing>> {
        let ring = self.ring().await?;
        ensure!(
            ring.as_ref().is_none_or(|ring| ring.get(kid).is_some()),
            "the domain does not publish the key {}, so nobody would trust what it signs",
            Printable::quoted(kid)
        );
        Ok(ring)
    }

    fn bundle(&self, path: &Path, domain: &Domain) -> Result<WithVectorKeys<Bundle>> {
        let key = |path: &Path| {
            PublicKey::decode(&read_key(path)?)
                .with_context(|| format!("cannot use {} as a bundle's key", path.display()))
        };
        let key = self.bundle_key.as_deref().map(key).transpose()?;
        let trust = key.as_ref().map_or(BundleTrust::Delivery, BundleTrust::SignedBy);
        let bundle = Bundle::parse(&read(path, Bundle::MAX_BYTES)?, trust)
            .with_context(|| format!("[DISCOVERY_INVALID] the bundle {}", path.display()))?;
        let beside = || path.with_file_name(VectorKeys::file_name(domain));
        let ring = read(&self.vector_keys.clone().unwrap_or_else(beside), VectorKeys::MAX_BYTES)?;
        Ok(WithVectorKeys::new(bundle, &ring))
    }

    fn https(&self) -> Result<Https> {
        let mut options = HttpsOptions::default();
        options.ca_certificates = self
            .trust_ca_cert
            .iter()
            .map(|path| Ok(read_pem(path)?.to_vec()))
            .collect::<Result<_>>()?;
        options.connect_to = self.connect_to.clone();
        options.allow_private_addresses = self.allow_private_addresses;
        Ok(Https::new(options)?)
    }
}
