use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser as NonEmpty;
use pinproof_cli::output::say_json;
use pinproof_cli::pins::PinStoreArgs;
use pinproof_cli::policy::PolicyArgs;
use pinproof_cli::sources::{DocumentArgs, SourceArgs};
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Audience, Challenge, Challenger, Domain, Issuers, Link, Policy, Response, ResponseForms,
    Verified,
};
use pinproof_discovery::{Error, PinStore, Verifier};
use pinproof_io::now;
use serde_json::{Value, json};

use super::wba::RequestArgs;
use crate::{explain, inputs};

/// Verify a credential, and print the result as JSON
///
/// "valid" says that the issuer signed it and stands by it. Anybody with a domain can make a valid
/// credential, so act on one only if it is "trusted", which needs --allow-issuer.
#[derive(clap::Args)]
pub struct Args {
    /// The token, a file that holds it, or - for standard input
    #[arg(long, value_name = "TOKEN", required_unless_present = "credential_file")]
    credential: Option<String>,
    /// A file that holds the token
    #[arg(long, value_name = "FILE", conflicts_with = "credential")]
    credential_file: Option<PathBuf>,
    #[command(flatten)]
    pins: PinStoreArgs,
    /// Judge at this time, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<UnixTime>,
    /// Also explain each step, on standard error
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    policy_args: VerifyPolicyArgs,
    #[command(flatten)]
    answer: ChallengeResponseArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    documents: DocumentArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
struct VerifyPolicyArgs {
    /// This verifier's name, which a credential's audience must match. Without it, a credential that
    /// names an audience is refused
    #[arg(long, value_name = "DOMAIN", value_parser = NonEmpty::new())]
    audience: Option<String>,
    /// Refuse a credential that names no audience
    #[arg(long, requires = "audience")]
    require_audience: bool,
    /// Accept a credential that was made for another service
    #[arg(long, conflicts_with = "audience")]
    allow_any_audience: bool,
    /// Trust these issuers, and refuse all others [default: verify any, and trust none]
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',')]
    allow_issuer: Vec<Domain>,
    #[command(flatten)]
    others: PolicyArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Mutual authentication")]
struct ChallengeResponseArgs {
    /// Your own copy of a challenge, which the agent must have answered. Use each one once
    #[arg(long, value_name = "FILE")]
    challenge: Option<PathBuf>,
    /// The agent's response [default: the credential's nonce claim]
    #[arg(long, value_name = "FILE", requires = "challenge")]
    response: Option<PathBuf>,
    /// Also accept a response in the 0.3 form
    #[arg(long, requires = "response")]
    accept_legacy_response: bool,
}

impl VerifyPolicyArgs {
    fn policy(&self) -> Policy {
        let issuers = if self.allow_issuer.is_empty() {
            Issuers::Any
        } else {
            Issuers::Only(self.allow_issuer.clone())
        };
        let named = if self.require_audience { Audience::Required } else { Audience::IfPresent };
        let unnamed = if self.allow_any_audience { Audience::Unchecked } else { Audience::Unnamed };
        self.others.policy(issuers, self.audience.clone().map_or(unnamed, named))
    }
}

impl ChallengeResponseArgs {
    /// A test that says why an agent has not answered the challenge, if there is a challenge.
    fn load(&self, now: UnixTime) -> Result<Option<impl Fn(&Verified) -> Option<String> + use<>>> {
        let Some(path) = &self.challenge else { return Ok(None) };
        let challenge =
            inputs::document(path, "challenge", inputs::MAX_MESSAGE_BYTES, Challenge::parse)?;
        let forms = if self.accept_legacy_response {
            ResponseForms::AlsoLegacy
        } else {
            ResponseForms::Current
        };
        let response = self
            .response
            .as_deref()
            .map(inputs::message)
            .transpose()?
            .as_deref()
            .map(Response::parse);
        Ok(Some(move |agent: &Verified| {
            let mut challenger = Challenger::new(challenge.clone());
            let outcome = match &response {
                Some(Ok(response)) => challenger.accept(response, agent, forms, now),
                Some(Err(error)) => return Some(format!("the response is malformed: {error}")),
                None => challenger.accept_credential(agent, now),
            };
            outcome.err().map(|error| error.to_string())
        }))
    }
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    let token = match &args.credential_file {
        Some(path) => inputs::token_file(path)?,
        None => inputs::token(args.credential.as_deref().context("give --credential")?)?,
    };
    let mut warnings = Vec::new();
    let now = args.at.unwrap_or_else(now);
    let answer = args.answer.load(now)?;
    let request = args
        .request
        .load()?
        .map(|request| request.header("authorization", format!("AgentPin {token}")));
    let verify = async |verifier: &Verifier| match &request {
        Some(request) => verifier.verify_request(&token, request, "authorization", now).await,
        None => verifier.verify(&token, now).await,
    };
    let mut pins = args.pins.open()?;
    // The answer can be checked only after the credential, and a bad one must leave no pin. So
    // there is a trial on a copy of the pins, and the real ones are used only if it finds no fault.
    if let Some(fault) = &answer {
        let copy = PinStore::in_memory();
        copy.update(|copy| pins.update(|pin_state| copy.clone_from(pin_state)))??;
        let trial = Verifier::new(
            args.sources.load(&args.documents, &mut Vec::new())?,
            args.policy_args.policy(),
            copy.clone(),
        );
        if verify(&trial).await.is_ok_and(|agent| fault(&agent).is_some()) {
            pins = copy;
        }
    }
    let verifier = Verifier::new(
        args.sources.load(&args.documents, &mut warnings)?,
        args.policy_args.policy(),
        pins,
    );
    let outcome = match verify(&verifier).await {
        Ok(agent) => Ok(agent),
        Err(Error::Rejected(rejection)) => Err(rejection),
        Err(Error::PinStore(error)) => return Err(error.into()),
    };
    if args.explain {
        explain::steps(&token, &outcome);
    }
    let failure = |code: &str, message: String| json!({"valid": false, "trusted": false, "error_code": code, "error_message": message});
    let mut result = match &outcome {
        Err(rejection) => failure(rejection.code(), explain::message(rejection)),
        Ok(agent) => match answer.and_then(|fault| fault(agent)) {
            Some(fault) => failure("POSSESSION_NOT_PROVED", fault),
            None => success(agent),
        },
    };
    warnings.extend(outcome.iter().flat_map(Verified::warnings).map(ToString::to_string));
    warnings.extend(outcome.iter().filter_map(explain::untrusted));
    result["warnings"] = warnings.into();
    say_json(&result)?;
    Ok(if result["valid"] == true { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// §6.7. As in the reference's program, members that do not apply are left out.
fn success(agent: &Verified) -> Value {
    let capabilities: Value = agent.capabilities().iter().map(ToString::to_string).collect();
    let mut result = json!({"valid": true, "trusted": agent.is_trusted(), "agent_id": agent.agent_id(), "issuer": agent.issuer().as_str(), "capabilities": capabilities});
    if !agent.constraints().is_empty() {
        result["constraints"] = agent.constraints().to_json();
    }
    if !agent.chain().is_empty() {
        let link = |link: &Link| json!({"domain": link.domain.as_str(), "role": link.role.to_string(), "verified": true});
        result["delegation_verified"] = true.into();
        result["delegation_chain"] = agent.chain().iter().map(link).collect();
    }
    let (status, first_seen) = agent.pinning();
    result["key_pinning"] = json!({"status": status.to_string(), "first_seen": first_seen});
    result
}
