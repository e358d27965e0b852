use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use pinproof_cli::files;
use pinproof_cli::output::{note, say_json};
use pinproof_cli::pins::PinStoreArgs;
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::{DocumentArgs, SourceArgs};
use pinproof_core::UnixTime;
use pinproof_core::agent::{Audience, Card, CardDetails, Domain, Issuers, Status};
use pinproof_discovery::{Error, Verifier};
use pinproof_io::now;
use serde_json::json;

use crate::site::{self, IssuerArgs};
use crate::{explain, inputs};

/// Make and verify A2A agent cards
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make and sign the card of a declared agent, in AgentPin's own form
    Create(Box<Create>),
    /// Add A2A's standard signatures to a card; with --compat sdk-0.4, AgentPin's own
    Sign {
        /// The card, as JSON
        #[arg(value_name = "FILE")]
        card: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Verify a card against its domain's documents, and print the result as JSON
    Verify(Box<Verify>),
}

#[derive(clap::Args)]
struct Create {
    /// The agent's short name, or its URN
    agent: String,
    /// Where it takes A2A requests
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    url: String,
    /// Its version
    #[arg(long, value_name = "VERSION")]
    agent_version: Option<String>,
    /// It streams its answers
    #[arg(long)]
    streaming: bool,
    /// It sends push notifications
    #[arg(long)]
    push_notifications: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Output {
    /// Where to write it, or - for standard output [default: beside the discovery document, to be served]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    issuer_args: IssuerArgs,
}

impl Output {
    fn save(&self, card: &Card) -> Result<ExitCode> {
        match self.output.clone().unwrap_or_else(|| self.issuer_args.site.card_path()) {
            path if path.as_os_str() == "-" => say_json(card.to_json())?,
            path => site::save(&path, card.to_json())
                .map(|()| note(format_args!("wrote {}", path.display())))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
struct Verify {
    /// The domain whose card it must be. Without --card, the card is fetched from it
    #[arg(required_unless_present = "card")]
    domain: Option<Domain>,
    /// A card in a file
    #[arg(long, value_name = "FILE")]
    card: Option<PathBuf>,
    #[command(flatten)]
    pins: PinStoreArgs,
    /// Judge at this time, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<UnixTime>,
    /// Accept a card in AgentPin's 0.3 form, which signs neither its domain nor its key
    #[arg(long, help_heading = "Policy")]
    allow_legacy_cards: bool,
    /// Refuse a card in AgentPin's 0.3 form, which is the default
    #[arg(long, hide = true, conflicts_with = "allow_legacy_cards")]
    refuse_legacy_cards: bool,
    #[command(flatten)]
    policy_args: PolicyArgs,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    documents: DocumentArgs,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    match &args.command {
        Command::Create(create) => create.output.save(&create.card()?),
        Command::Sign { card, output } => {
            let (issuer, _) = output.issuer_args.load()?;
            output.save(&Card::sign(&files::read(card, Card::MAX_BYTES)?, &issuer)?)
        }
        Command::Verify(verify) => verify.run().await,
    }
}

impl Create {
    fn card(&self) -> Result<Card> {
        let (issuer, discovery) = self.output.issuer_args.load()?;
        let (discovery, id) = (
            discovery.context("give --discovery")?,
            inputs::agent_id(issuer.domain(), &self.agent),
        );
        let agent = discovery.agent(&id).with_context(|| format!("{id} is not declared"))?;
        ensure!(agent.status == Status::Active, "{id} is {}", agent.status);
        let mut details = CardDetails::default();
        (details.url, details.version) = (self.url.clone(), self.agent_version.clone());
        (details.streaming, details.push_notifications) = (self.streaming, self.push_notifications);
        Ok(Card::of(agent, &details, &issuer)?)
    }
}

impl Verify {
    async fn run(&self) -> Result<ExitCode> {
        ensure!(
            !self.policy_args.has_credential_rules(),
            "a card has no delegation chain, and is bound to no key"
        );
        let allows_legacy = self.allow_legacy_cards && !self.refuse_legacy_cards;
        let policy = self.policy_args.policy(Issuers::Any, Audience::Unchecked);
        let policy = if allows_legacy { policy.allow_legacy_cards() } else { policy };
        let pins = self.pins.open()?;
        let (mut warnings, now) = (Vec::new(), self.at.unwrap_or_else(now));
        let verifier =
            Verifier::new(self.sources.load(&self.documents, &mut warnings)?, policy, pins);
        let file = self.card.as_ref().map(|path| files::read(path, Card::MAX_BYTES)).transpose()?;
        let outcome = match (file.as_deref().map(Card::parse), &self.domain) {
            (Some(Err(error)), _) => {
                return failure("DISCOVERY_INVALID", format!("the card is invalid: {error}"));
            }
            (Some(Ok(card)), domain) => {
                let domain = domain.as_ref().or(card.domain()).context(
                    "the card's signature names no domain; name the one whose card it must be",
                )?;
                if let Some(other) = card.other_domain(domain) {
                    return failure("DOMAIN_MISMATCH", format!("the card is that of {other}"));
                }
                verifier.verify_card(domain, &card, now).await
            }
            (None, domain) => verifier.card(domain.as_ref().context("name a domain")?, now).await,
        };
        let verified = match outcome {
            Err(Error::Rejected(rejection)) => {
                return failure(rejection.code(), explain::message(&rejection));
            }
            outcome => outcome?,
        };
        warnings.extend(verified.warnings.iter().map(ToString::to_string));
        say_json(&json!({
            "valid": true,
            // Anybody with a domain can make a card that is valid for the domain that it names.
            "trusted": self.domain.is_some(),
            "issuer": verified.domain.as_str(),
            "kid": verified.kid,
            "key_pinning": {"status": verified.pin_status.to_string()},
            "card": verified.card,
            "unsigned_members": verified.unsigned_members,
            "warnings": warnings,
        }))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn failure(code: &str, message: String) -> Result<ExitCode> {
    say_json(&json!({"valid": false, "error_code": code, "error_message": message}))?;
    Ok(ExitCode::FAILURE)
}
