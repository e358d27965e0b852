//! The flags that say where other domains' documents come from.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::KeyDirectory;
use pinproof_core::agent::{
    Discovery, DocumentError, Documents, Domain, PublicKey, RevocationLookup, Revocations,
    SourceError,
};
use pinproof_discovery::{
    BundleFile, ConnectTo, Directory, Dns, Freshness, Https, HttpsOptions, Source, Sources,
    StaticKeyDirectory,
};

use crate::files;

/// Where documents come from.
#[derive(clap::Args)]
#[command(next_help_heading = "Sources, in the order asked; HTTPS if none is given")]
pub struct SourceArgs {
    /// A bundle of documents
    #[arg(long, value_name = "FILE")]
    trust_bundle: Option<PathBuf>,
    /// The public key that must have signed the bundle, as PEM or a JWK
    #[arg(long, value_name = "FILE", requires = "trust_bundle")]
    bundle_key: Option<PathBuf>,
    /// A folder of DOMAIN.json and DOMAIN.revocations.json files
    #[arg(long, value_name = "FOLDER")]
    discovery_dir: Option<PathBuf>,
    /// A copy of the Web Bot Auth key directory at this URL. It can be repeated
    #[arg(long, value_name = "URL=FILE")]
    wba_directory: Vec<String>,
    /// Use HTTPS for the domains that the other sources lack
    #[arg(long)]
    online: bool,
    /// Never use the network
    #[arg(long, conflicts_with_all = ["online", "check_dns"])]
    offline: bool,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    dns: DnsCheck,
}

/// Single documents, which are asked after a bundle and a folder.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Sources, in the order asked; HTTPS if none is given")]
pub struct DocumentArgs {
    /// A discovery document. Repeat it for the makers in a chain
    #[arg(long, value_name = "FILE")]
    discovery: Vec<PathBuf>,
    /// A revocation list for one of those. Each needs its own
    #[arg(long, value_name = "FILE", requires = "discovery", conflicts_with_all = ["trust_bundle", "discovery_dir"])]
    revocation: Vec<PathBuf>,
}

/// Whether documents are held against DNS.
#[derive(clap::Args)]
#[command(next_help_heading = "DNS")]
pub struct DnsCheck {
    /// Require a domain's _agentpin TXT record, if it has one, to name a key of its document
    #[arg(long)]
    check_dns: bool,
    /// Ask this server, such as 192.0.2.53:53 [default: the system's]
    #[arg(long, value_name = "ADDRESS:PORT", requires = "check_dns")]
    dns_server: Option<SocketAddr>,
}

impl DnsCheck {
    /// The resolver, if a check was asked for.
    pub fn load(&self) -> Result<Option<Dns>> {
        Ok(self.check_dns.then(|| Dns::new(self.dns_server)).transpose()?)
    }
}

/// An AgentPin public key's file.
pub fn public_key(path: &Path) -> Result<PublicKey> {
    PublicKey::decode(&files::read_key(path)?)
        .with_context(|| format!("cannot use {} as a public key", path.display()))
}

/// How servers are reached.
#[derive(clap::Args)]
#[command(next_help_heading = "HTTPS, which also obeys HTTPS_PROXY, ALL_PROXY and NO_PROXY")]
pub struct Network {
    /// Also trust the PEM certificates in this file
    #[arg(long, value_name = "FILE")]
    ca_cert: Vec<PathBuf>,
    /// As in curl, such as example.com:443:127.0.0.1:8443. A host named here may be private
    #[arg(long, value_name = "HOST1:PORT1:HOST2:PORT2")]
    connect_to: Vec<ConnectTo>,
    /// Let any domain resolve to a private or loopback address
    #[arg(long)]
    allow_private_addresses: bool,
    /// The time limit for each fetch
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    timeout: u16,
}

impl Network {
    /// The source that they describe.
    pub fn https(&self) -> Result<Https> {
        let mut options = HttpsOptions::default();
        options.ca_certificates = self
            .ca_cert
            .iter()
            .map(|path| Ok(files::read_pem(path)?.to_vec()))
            .collect::<Result<_>>()?;
        options.connect_to = self.connect_to.clone();
        options.allow_private_addresses = self.allow_private_addresses;
        options.timeout = Duration::from_secs(self.timeout.into());
        Ok(Https::new(options)?)
    }
}

impl SourceArgs {
    fn bundle(&self, path: &Path) -> Result<BundleFile> {
        files::read(path, 0)?;
        Ok(BundleFile::new(path, self.bundle_key.as_deref().map(public_key).transpose()?))
    }

    /// The files and folders that are trusted.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let named = [&self.trust_bundle, &self.bundle_key, &self.discovery_dir];
        let copies = self.wba_directory.iter().filter_map(|copy| copy.split_once('='));
        let paths = named.into_iter().flatten().chain(&self.network.ca_cert).map(PathBuf::as_path);
        paths.chain(copies.map(|(_, file)| Path::new(file)))
    }

    /// HTTPS alone, unless it is forbidden.
    pub fn https(&self) -> Result<Option<Https>> {
        (!self.offline).then(|| self.network.https()).transpose()
    }

    /// Fails if the bundle is invalid, for a service that should then not start.
    pub fn check_bundle(&self) -> Result<()> {
        let Some(path) = &self.trust_bundle else { return Ok(()) };
        let bundle = self.bundle(path)?.current();
        bundle.map(drop).with_context(|| format!("cannot use the bundle {}", path.display()))
    }

    /// A file that cannot be read is an error. One that is invalid fails the credentials that need it.
    pub fn load(&self, documents: &DocumentArgs, warnings: &mut Vec<String>) -> Result<Sources> {
        let is_local = self.trust_bundle.is_some()
            || self.discovery_dir.is_some()
            || !documents.discovery.is_empty();
        ensure!(
            is_local || !self.offline,
            "--offline needs --discovery, --discovery-dir or --trust-bundle"
        );
        let mut sources = self.dns.load()?.into_iter().fold(Sources::new(), Sources::checked_by);
        if let Some(path) = &self.trust_bundle {
            let file = self.bundle(path)?;
            if self.bundle_key.is_none()
                && file.current().is_ok_and(|bundle| bundle.to_json().get("signature").is_some())
            {
                warnings.push("the bundle's signature was not checked; give --bundle-key".into());
            }
            sources = sources.then(file);
        }
        if let Some(folder) = &self.discovery_dir {
            sources = sources.then(Directory::new(folder));
        }
        if !documents.discovery.is_empty() {
            sources = match documents.given(!self.online)? {
                Ok(given) => sources.then(given),
                Err(error) => sources.then(InvalidSource(error)),
            };
        }
        for given in &self.wba_directory {
            let (url, path) = given.split_once('=').context("--wba-directory takes URL=FILE")?;
            let directory =
                KeyDirectory::parse(&files::read(path.as_ref(), KeyDirectory::MAX_BYTES)?);
            let directory = directory.with_context(|| format!("{path} is not a key directory"))?;
            sources = sources.then(StaticKeyDirectory::new(url.parse()?, directory));
        }
        let is_online = self.online || !is_local;
        Ok(if is_online { sources.then(self.network.https()?) } else { sources })
    }
}

impl DocumentArgs {
    fn given(&self, is_only_source: bool) -> Result<Result<DocumentFiles, DocumentError>> {
        let read = |paths: &[PathBuf]| -> Result<Vec<_>> {
            paths.iter().map(|path| files::read(path, Discovery::MAX_BYTES)).collect()
        };
        let (documents, lists) = (read(&self.discovery)?, read(&self.revocation)?);
        let mut all = Vec::new();
        for file in documents {
            match Discovery::parse_local(&file) {
                Ok(discovery) => all.push(Documents {
                    discovery: Arc::new(discovery),
                    revocations: RevocationLookup::Missing,
                }),
                Err(error) => return Ok(Err(error)),
            }
        }
        for (file, path) in lists.iter().zip(&self.revocation) {
            let list = Revocations::parse(file);
            let is_for = |documents: &Documents| {
                list.as_ref().is_ok_and(|list| list.entity() == documents.discovery.entity())
            };
            // A list that fits no document must not go unused, so it fails them all.
            let has_owner = all.iter().any(is_for);
            for documents in all.iter_mut().filter(|documents| !has_owner || is_for(documents)) {
                let is_first = matches!(documents.revocations, RevocationLookup::Missing);
                ensure!(
                    is_first,
                    "{} is a second list for {}",
                    path.display(),
                    documents.discovery.entity()
                );
                documents.revocations = list.clone().map_or_else(
                    |error| RevocationLookup::Failed(error.into()),
                    |list| RevocationLookup::Present(list.into()),
                );
            }
        }
        Ok(Ok(DocumentFiles { is_only_source, all }))
    }
}

/// The documents named by `--discovery`.
struct DocumentFiles {
    all: Vec<Documents>,
    is_only_source: bool,
}

#[async_trait]
impl Source for DocumentFiles {
    async fn documents(
        &self,
        domain: &Domain,
        _: Freshness,
        _: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        // One document was meant for the issuer, so another entity is a mismatch and not an absence.
        let only = self.all.first().filter(|_| self.all.len() == 1 && self.is_only_source);
        Ok(self
            .all
            .iter()
            .find(|documents| documents.discovery.entity() == domain)
            .or(only)
            .cloned())
    }
}

struct InvalidSource(DocumentError);

#[async_trait]
impl Source for InvalidSource {
    async fn documents(
        &self,
        _: &Domain,
        _: Freshness,
        _: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        Err(self.0.clone().into())
    }
}
