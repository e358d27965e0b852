//! The flags that say which trail is judged, and what is expected of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinproof_cli::output::note;
use pinproof_cli::pins::PinStoreArgs;
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::{DocumentArgs, SourceArgs};
use pinproof_cli::{anchor, files, vector_keys};
use pinproof_core::UnixTime;
use pinproof_core::agent::{Audience, Domain, Issuers};
use pinproof_core::encoding::{Printable, decode_text};
use pinproof_core::keys::{KeyRing, PublicKey};
use pinproof_core::trail::{AUDIENCE, Trail};
use pinproof_core::vector;
use pinproof_discovery::Verifier;
use pinproof_intent::{Delegation, Expected};
use pinproof_io::now;

use crate::anchors::Timestamps;
use crate::judgement::Judgement;
use crate::series;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("named").args(["agent", "allow_issuer"]))]
#[command(mut_group("PolicyArgs", |flags| flags.requires("named")))]
#[command(mut_group("PinStoreArgs", |flags| flags.requires("named")))]
pub struct TrailArgs {
    /// The trail, or any chain of Project AIR records
    #[arg(value_name = "CHAIN")]
    pub chain: PathBuf,
    /// The Ed25519 key that the trail must start under: 64 hex digits, or a file of those, of 32 bytes or of PEM
    #[arg(long, value_name = "HEX_OR_FILE")]
    public_key: Option<PathBuf>,
    /// Trust the key that the trail starts under. Anybody can write such a trail
    #[arg(long, conflicts_with_all = ["public_key", "named"])]
    trust_first_key: bool,
    /// Accept a trail from which records can have been cut unnoticed: a chain that airsdk wrote, or one
    /// that was resumed after a crash
    #[arg(long)]
    allow_gaps: bool,
    /// Allow no gaps, which is the default
    #[arg(long, hide = true, conflicts_with = "allow_gaps")]
    strict: bool,
    /// Require the trail to have only grown since this checkpoint. It can be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Require a timestamp in CHAIN.tsr that chains to a certificate in this file, and report its time
    #[arg(long, value_name = "FILE")]
    tsa_cert: Option<PathBuf>,
    /// Put withheld content back from this file
    #[arg(long, value_name = "FILE")]
    openings: Option<PathBuf>,
    /// Require the pins of retrieved chunks to be signed by a key of this ring
    #[arg(long, value_name = "FILE")]
    keyring: Option<PathBuf>,
    /// Whether the trail must start with a delegation: always, never, or auto to check one that is there
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    require_delegation: Delegation,
    /// Require the trail's credential to name this agent
    #[arg(long, value_name = "URN", help_heading = "The agent")]
    agent: Option<String>,
    /// Require it to name any agent of these domains
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', help_heading = "The agent")]
    allow_issuer: Vec<Domain>,
    /// When the credential must have been valid, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME", requires = "named", help_heading = "The agent")]
    at: Option<UnixTime>,
    #[command(flatten, next_help_heading = "The agent")]
    pins: PinStoreArgs,
    #[command(flatten)]
    demands: PolicyArgs,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    documents: DocumentArgs,
}

impl TrailArgs {
    pub async fn run(&self) -> Result<(Trail, Judgement)> {
        let expected = self.expected()?;
        let timestamps = match &self.tsa_cert {
            Some(path) => Some(Timestamps::read(&self.chain, &anchor::read_authorities(path)?)?),
            None => None,
        };
        let (trail, file) = pinproof_trail::read_with_bytes(&self.chain, self.openings.as_deref())?;
        let anchored = timestamps.map(|timestamps| timestamps.check(&file, trail.line_count()));
        drop(file);
        let of_series = self.with_agent(expected, &trail).await?.part_of_series();
        let mut report = pinproof_intent::judge(&trail, &self.with_checkpoints(of_series.clone())?);
        series::include_others(&self.chain, &trail, &of_series, &mut report);
        Ok((trail, Judgement { report, anchored }))
    }

    fn expected(&self) -> Result<Expected> {
        let mut expected = Expected::default().delegation(self.require_delegation);
        if let Some(key) = &self.public_key {
            expected = expected.key(public_key(key)?);
        }
        if let Some(path) = &self.keyring {
            let ring = KeyRing::from_jwks(&files::read(path, KeyRing::MAX_BYTES)?);
            let ring =
                ring.with_context(|| format!("cannot use {} as a key ring", path.display()))?;
            expected = expected.pins(vector::Verifier::new(ring));
        }
        expected = if self.trust_first_key { expected.trust_first_key() } else { expected };
        Ok(if self.allow_gaps && !self.strict { expected.allow_gaps() } else { expected })
    }

    fn with_checkpoints(&self, mut expected: Expected) -> Result<Expected> {
        for path in &self.checkpoint {
            expected = expected.checkpoint(pinproof_trail::read_checkpoint(path)?);
        }
        Ok(expected)
    }

    async fn with_agent(&self, expected: Expected, trail: &Trail) -> Result<Expected> {
        let (issuers, expected) = match &self.agent {
            None if self.allow_issuer.is_empty() => return Ok(expected),
            None => (self.allow_issuer.clone(), expected),
            Some(id) => (vec![domain_of(id)?], expected.agent_id(id)),
        };
        let mut warnings = Vec::new();
        let verifier = Verifier::new(
            self.sources.load(&self.documents, &mut warnings)?,
            self.demands.policy(Issuers::Only(issuers), Audience::Required(AUDIENCE.into())),
            self.pins.open()?,
        );
        warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        let now = now();
        Ok(expected.agent(verifier.verify_trail(trail, self.at.unwrap_or(now), now).await?))
    }
}

pub fn domain_of(agent: &str) -> Result<Domain> {
    let problem =
        || format!("{} is not of the form urn:agentpin:DOMAIN:NAME", Printable::quoted(agent));
    Domain::of_agent(agent).with_context(problem)
}

fn public_key(given: &Path) -> Result<PublicKey> {
    let from_hex = |text: &str| <[u8; 32]>::try_from(hex::decode(text.trim()).ok()?).ok();
    let bytes = match given.to_str().and_then(from_hex) {
        None => {
            ensure!(given.exists(), "--public-key is neither 64 hex digits nor a file that exists");
            decode_text(&files::read_key(given)?).ok().and_then(|text| from_hex(&text))
        }
        bytes => bytes,
    };
    match bytes {
        Some(bytes) => PublicKey::from_bytes(&bytes).context("cannot use --public-key"),
        None => vector_keys::read_public(given),
    }
}
