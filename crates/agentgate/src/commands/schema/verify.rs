use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_cli::output::{note, say, say_json};
use pinproof_core::agent::{Domain, PinStatus};
use pinproof_core::schema::{Policy, Rejection, SignedSchema, Subject, Tool, Verified};
use pinproof_discovery::{SchemaError, SchemaPins, SchemaVerifier};
use pinproof_io::now;
use serde_json::{Value, json};

use super::Verbosity;
use super::inputs::{self, Input, Inputs};
use super::sources::{Pinning, SourceArgs};
use crate::commands::trail_args::domain_of;

/// Verify a signed schema, a folder of them, or a skill
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("trust").required(true).args(["public_key", "domain", "agent"]))]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The key that must have signed. Nothing is then known of revocations
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// The domain whose published key must have signed
    #[arg(long)]
    domain: Option<Domain>,
    /// Or this agent, whose domain's schemapin_endpoint leads to the key
    #[arg(long, value_name = "URN")]
    agent: Option<String>,
    /// The name that it must be signed under, and that of its pin [default: any name, and the pin *]
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    tool_id: Option<String>,
    /// Accepted for the reference's sake: an invalid signature always exits 1
    #[arg(long)]
    exit_code: bool,
    /// Accept a skill whose signature has expired
    #[arg(long)]
    allow_expired: bool,
    /// Accept what was signed under another name than --tool-id
    #[arg(long, requires = "tool_id")]
    allow_other_name: bool,
    /// Accept a local document without the revocation list that it names
    #[arg(long)]
    allow_missing_revocations: bool,
    #[command(flatten)]
    pinning: Pinning,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    verbosity: Verbosity,
}

impl Args {
    fn policy(&self) -> Policy {
        Policy {
            allow_expired: self.allow_expired,
            allow_other_name: self.allow_other_name,
            allow_missing_revocations: self.allow_missing_revocations,
        }
    }
}

type Outcome = Result<Verified, Rejection>;

pub async fn run(args: &Args) -> Result<ExitCode> {
    let key = args.public_key.as_deref().map(pinproof_cli::sources::public_key).transpose()?;
    let domain = args.agent.as_deref().map(domain_of).transpose()?.or_else(|| args.domain.clone());
    let by_domain = domain.map(|domain| ByDomain::new(args, domain)).transpose()?;
    if key.is_some() && args.pinning.is_requested() {
        note("warning: with --public-key, no pin is checked or stored");
    }
    let mut results = Vec::new();
    for input in args.inputs.list()? {
        let outcome = match (subject(&input)?, &by_domain, &key) {
            (Err(why), ..) => Err(why),
            (Ok(subject), Some(by_domain), _) => by_domain.verify(&subject).await?,
            (Ok(subject), None, Some(key)) => {
                subject.verify(key, args.tool_id.as_deref(), &args.policy(), now())
            }
            (Ok(_), None, None) => anyhow::bail!("give --public-key, --domain or --agent"),
        };
        let result =
            describe(args, &input, &outcome, by_domain.as_ref().map(|check| check.tool.domain()));
        if !args.verbosity.json {
            print_outcome(&args.verbosity, &input, &outcome, &result)?;
        }
        results.push(result);
    }
    let valid = results.iter().filter(|result| result["valid"] == true).count();
    let invalid = results.len() - valid;
    if args.verbosity.json {
        say_json(
            &json!({"results": results, "total": results.len(), "valid": valid, "invalid": invalid}),
        )?;
    }
    Ok(if invalid == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn subject(input: &Input) -> Result<Result<Subject, Rejection>> {
    Ok(match input {
        Input::Schema(path) => SignedSchema::parse(&inputs::read(path.as_ref())?)
            .map(Subject::Schema)
            .map_err(Into::into),
        Input::Skill(folder) => pinproof_discovery::read_signed_skill(folder)?,
    })
}

struct ByDomain<'a> {
    args: &'a Args,
    tool: Tool,
    pins: SchemaPins,
    verifier: SchemaVerifier,
}

impl<'a> ByDomain<'a> {
    fn new(args: &'a Args, domain: Domain) -> Result<Self> {
        let [tried, pins] = args.pinning.load()?;
        let verifier = SchemaVerifier::new(args.sources.load()?, tried).with_policy(args.policy());
        Ok(Self { args, tool: Tool::new(domain, args.tool_id.as_deref()), pins, verifier })
    }

    async fn verify(&self, subject: &Subject) -> Result<Outcome> {
        let outcome = self.check(subject).await?;
        let Some(verified) = outcome.as_ref().ok().filter(|_| self.args.pinning.interactive) else {
            return Ok(outcome);
        };
        if verified.pin_status() == Some(PinStatus::FirstUse) {
            note(format_args!("Pin the key {} for {}? [y/N]", verified.key(), self.tool));
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(
                matches!(&*answer.trim().to_lowercase(), "y" | "yes"),
                "the key was not accepted"
            );
        }
        self.pins.update(|pins| pins.pin(&self.tool, verified))?;
        // Another key can have been pinned while the question waited.
        Ok(self.check(subject).await?.and(outcome))
    }

    async fn check(&self, subject: &Subject) -> Result<Outcome> {
        let outcome = match self.args.agent {
            Some(_) => self.verifier.verify_for_agents(subject, &self.tool, now()).await,
            None => self.verifier.verify(subject, &self.tool, now()).await,
        };
        match outcome {
            Ok(verified) => Ok(Ok(verified)),
            Err(SchemaError::Rejected(why)) => Ok(Err(why)),
            Err(SchemaError::PinStore(error)) => Err(error.into()),
        }
    }
}

fn describe(args: &Args, input: &Input, outcome: &Outcome, domain: Option<&Domain>) -> Value {
    let method = if domain.is_some() { "discovery" } else { "public_key" };
    let mut result =
        json!({"file": input.name(), "valid": outcome.is_ok(), "verification_method": method});
    if let Some(domain) = domain {
        result["domain"] = domain.as_str().into();
    }
    match outcome {
        Ok(verified) => {
            let mut warnings = verified.warnings().to_vec();
            if verified.pin_status() == Some(PinStatus::FirstUse) && args.pinning.no_pin_store {
                warnings.push("the key was checked against no pin, and is not remembered".into());
            }
            (result["key_fingerprint"], result["signed_hash"]) =
                (json!(verified.key()), json!(verified.hash()));
            verified
                .developer()
                .into_iter()
                .for_each(|name| result["developer_name"] = name.into());
            verified
                .pin_status()
                .into_iter()
                .for_each(|status| result["key_pinning"] = json!({"status": status.to_string()}));
            result["warnings"] = warnings.into();
        }
        Err(why) => {
            (result["error_code"], result["error_message"]) =
                (why.code().into(), why.to_string().into());
            if let Rejection::Changed(changes) = why {
                changes.lists().for_each(|(name, paths)| result[name] = paths.into());
            }
        }
    }
    result
}

fn print_outcome(
    verbosity: &Verbosity,
    input: &Input,
    outcome: &Outcome,
    result: &Value,
) -> io::Result<()> {
    match outcome {
        Err(why) => say(format_args!("INVALID {} [{}] {why}", input.name(), why.code())),
        Ok(_) if verbosity.quiet => Ok(()),
        Ok(verified) => {
            let warnings =
                result["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
            warnings.for_each(|warning| note(format_args!("warning: {warning}")));
            match verbosity.verbose {
                true => say(format_args!(
                    "VALID {}: {} signed by {}",
                    input.name(),
                    verified.hash(),
                    verified.key()
                )),
                false => say(format_args!("VALID {}", input.name())),
            }
        }
    }
}
