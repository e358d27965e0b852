//! An operator's folder: the documents under `public/`, and private keys outside it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use pinproof_cli::files;
use pinproof_cli::output::say;
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Card, Compat, Discovery, Domain, Issuer, PrivateKey, Revocations, Signer, VectorKeys,
};
use pinproof_core::encoding::Printable;
use pinproof_io::fs::Permissions;
use pinproof_signer::{KeySource, P256, generate_p256};
use serde_json::Value;

use crate::inputs;

#[derive(clap::Args)]
#[command(next_help_heading = "Your domain's files")]
pub struct Site {
    /// The folder that `agentpin init` made
    #[arg(long, value_name = "FOLDER", env = "AGENTPIN_DIR", default_value = ".")]
    dir: PathBuf,
    /// The discovery document, if it is elsewhere
    #[arg(long, value_name = "FILE")]
    discovery: Option<PathBuf>,
    /// The revocation list, if it is elsewhere
    #[arg(long, value_name = "FILE")]
    revocation: Option<PathBuf>,
}

/// Where a private key is kept, which says what it is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyRole {
    Signing,
    Standby,
}

impl Site {
    pub fn discovery_path(&self) -> PathBuf {
        self.discovery.clone().unwrap_or_else(|| self.path(format!("public{}", Discovery::PATH)))
    }

    /// By default, the list is beside the document under its well-known name.
    pub fn revocations_path(&self) -> PathBuf {
        self.revocation.clone().unwrap_or_else(|| self.beside_discovery(Revocations::PATH))
    }

    pub fn vector_keys_path(&self) -> PathBuf {
        self.beside_discovery(VectorKeys::PATH)
    }

    pub fn card_path(&self) -> PathBuf {
        self.beside_discovery(Card::PATH)
    }

    fn beside_discovery(&self, well_known: &str) -> PathBuf {
        self.discovery_path().with_file_name(Path::new(well_known).file_name().unwrap_or_default())
    }

    pub fn key_path(&self, role: KeyRole, kid: &str) -> Result<PathBuf> {
        files::check_key_id(kid)?;
        let folder = if role == KeyRole::Signing { "keys" } else { "standby" };
        Ok(self.path(folder).join(format!("{kid}.private.pem")))
    }

    fn path(&self, inside: impl Into<PathBuf>) -> PathBuf {
        if self.dir == Path::new(".") { inside.into() } else { self.dir.join(inside.into()) }
    }

    pub fn discovery(&self) -> Result<Discovery> {
        let path = self.discovery_path();
        ensure!(
            path.exists(),
            "there is no {}; run `agentpin init`, or give --dir or --discovery",
            path.display()
        );
        inputs::discovery(&path)
    }

    /// The document, if one was named, or the folder has one and it is not for another `domain`.
    pub fn discovery_if_any(&self, domain: Option<&Domain>) -> Result<Option<Discovery>> {
        let is_named = self.discovery.is_some() || self.dir != Path::new(".");
        if !is_named && domain.is_some() && !self.discovery_path().exists() {
            return Ok(None);
        }
        let discovery = self.discovery()?;
        match domain.filter(|&domain| domain != discovery.entity()) {
            Some(domain) if is_named => {
                bail!("the discovery document is for {}, not {domain}", discovery.entity())
            }
            Some(_) => Ok(None),
            None => Ok(Some(discovery)),
        }
    }

    pub fn revocations_if_any(&self) -> Result<Option<Revocations>> {
        let path = self.revocations_path();
        (self.revocation.is_some() || path.exists()).then(|| inputs::revocations(&path)).transpose()
    }

    pub fn vector_keys_if_any(&self) -> Result<Option<VectorKeys>> {
        let path = self.vector_keys_path();
        path.exists().then(|| inputs::vector_keys(&path)).transpose()
    }

    /// Keeps other commands from editing until the result is dropped, or one edit would undo another.
    pub fn lock(&self) -> Result<Option<File>> {
        let path = std::path::absolute(self.discovery_path())?;
        // Not every system can open a folder, and where it is missing, reading will say so.
        let folder = path.parent().and_then(|folder| File::open(folder).ok());
        folder.iter().try_for_each(File::lock).context("cannot lock the documents")?;
        Ok(folder)
    }

    pub fn save_discovery(&self, discovery: &Discovery) -> Result<()> {
        save(&self.discovery_path(), discovery.to_json())
    }

    pub fn save_revocations(&self, list: &Revocations) -> Result<()> {
        save(&self.revocations_path(), list.to_json())
    }

    pub fn save_vector_keys(&self, ring: &VectorKeys) -> Result<()> {
        save(&self.vector_keys_path(), ring.to_json())
    }

    /// The listed keys whose private halves are under `keys/`, oldest first.
    pub fn signers(&self, discovery: &Discovery) -> Result<Vec<Issuer>> {
        let paths = discovery
            .keys()
            .iter()
            .filter_map(|key| Some((self.key_path(KeyRole::Signing, &key.kid).ok()?, key)));
        paths
            .filter(|(path, _)| path.exists())
            .map(|(path, key)| issuer(&KeySource::file(path), Some(&key.kid), discovery))
            .collect()
    }

    /// Takes the `given` key or makes one, under an id that `is_taken` does not claim. Nothing is written yet.
    pub fn new_key(
        &self,
        given: Option<&KeySource>,
        domain: &Domain,
        role: KeyRole,
        now: UnixTime,
        is_taken: impl Fn(&str) -> bool,
    ) -> Result<NewKey> {
        let year: String = now.to_string().chars().take(4).collect();
        let middle = if role == KeyRole::Signing { year } else { format!("{year}-standby") };
        let is_free = |kid: &String| {
            !is_taken(kid) && self.key_path(role, kid).is_ok_and(|path| !path.exists())
        };
        // An id has at most 128 characters.
        let kid =
            (1..1000).map(|number| format!("{domain:.100}-{middle}-{number:02}")).find(is_free);
        let kid = kid.context("no key id is free")?;
        if let Some(given) = given {
            return Ok(NewKey { kid, key: given.p256()?, made: None });
        }
        let (path, key) = (self.key_path(role, &kid)?, Arc::new(generate_p256()?));
        Ok(NewKey { kid, key: key.clone().into(), made: Some((path, key)) })
    }
}

pub struct NewKey {
    pub kid: String,
    pub key: P256,
    /// Where it goes, unless it was given and has its place.
    made: Option<(PathBuf, Arc<PrivateKey>)>,
}

impl NewKey {
    pub fn save(&self) -> Result<()> {
        let Some((path, key)) = &self.made else { return Ok(()) };
        path.parent().map_or(Ok(()), files::create_private_folder)?;
        files::write_new(path, key.expose_pem()?.as_bytes(), Permissions::Private)
    }

    /// Says what to do with the key's file, if it has one.
    pub fn print_advice(&self, before: &str, after: &str) -> io::Result<()> {
        let line =
            |(path, _): &(PathBuf, _)| say(format_args!("  {before:12} {}{after}", path.display()));
        self.made.as_ref().map_or(Ok(()), line)
    }
}

pub fn save(path: &Path, document: &Value) -> Result<()> {
    files::replace(path, format!("{document:#}\n").as_bytes(), Permissions::Public)
}

/// The key in `source`, as `discovery` lists it.
pub fn issuer(source: &KeySource, kid: Option<&str>, discovery: &Discovery) -> Result<Issuer> {
    let key = source.p256()?;
    let mut listed = discovery.keys().iter().filter(|listed| listed.key == key.public_key());
    let Some(listed) = listed.find(|listed| kid.is_none_or(|kid| kid == listed.kid)) else {
        let under =
            kid.map(|kid| format!(" under the id {}", Printable::quoted(kid))).unwrap_or_default();
        bail!("the discovery document does not list the key in {source}{under}");
    };
    Ok(Issuer::new(discovery.entity().clone(), &listed.kid, key))
}

/// The key to sign with.
#[derive(clap::Args)]
#[command(next_help_heading = "Signing")]
pub struct Signing {
    /// The key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source [default: the newest listed key under keys/]
    #[arg(long, value_name = "KEY")]
    private_key: Option<KeySource>,
    /// Its id [default: as the discovery document has it]
    #[arg(long, value_name = "ID")]
    kid: Option<String>,
}

impl Signing {
    /// `None` if no key was named and the folder has none but `except`.
    pub fn find(
        &self,
        site: &Site,
        discovery: &Discovery,
        except: Option<&str>,
    ) -> Result<Option<Issuer>> {
        if let Some(source) = &self.private_key {
            return issuer(source, self.kid.as_deref(), discovery).map(Some);
        }
        let is_wanted = |issuer: &Issuer| {
            self.kid.as_ref().is_none_or(|kid| kid == issuer.kid()) && except != Some(issuer.kid())
        };
        Ok(site.signers(discovery)?.into_iter().rfind(is_wanted))
    }
}

/// For the commands that sign a message for others, with or without a discovery document.
#[derive(clap::Args)]
pub struct IssuerArgs {
    #[command(flatten)]
    signing: Signing,
    /// Your domain [default: the discovery document's]
    #[arg(long, visible_alias = "domain", value_name = "DOMAIN", help_heading = "Signing")]
    issuer: Option<Domain>,
    /// standard (any JWT library reads its tokens), sdk-0.4 or sdk-0.3. The reference SDKs need one
    /// of the last two
    #[arg(
        long,
        value_name = "FORM",
        env = "AGENTPIN_COMPAT",
        default_value_t,
        help_heading = "Signing"
    )]
    compat: Compat,
    #[command(flatten)]
    pub site: Site,
}

impl IssuerArgs {
    pub fn load(&self) -> Result<(Issuer, Option<Discovery>)> {
        let discovery = self.site.discovery_if_any(self.issuer.as_ref())?;
        let issuer = match (&discovery, &self.issuer, &self.signing) {
            (Some(discovery), ..) => self.signing.find(&self.site, discovery, None)?,
            (None, Some(domain), Signing { private_key: Some(source), kid: Some(kid) }) => {
                Some(Issuer::new(domain.clone(), kid, source.p256()?))
            }
            _ => bail!("with no discovery document, give --private-key and --kid"),
        };
        let issuer = issuer
            .context("no such listed key has its private half under keys/; give --private-key")?;
        Ok((issuer.compat(self.compat), discovery))
    }
}
