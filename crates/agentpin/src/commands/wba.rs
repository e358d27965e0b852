use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use pinproof_cli::files;
use pinproof_cli::output::{note, say, say_json};
use pinproof_cli::sources::Network;
use pinproof_core::UnixTime;
use pinproof_core::agent::SourceError;
use pinproof_core::agent::wba::{
    Coverage, DirectoryUrl, Fault, HttpRequest, KeyDirectory, PublicKey, RequestSigner, Rules,
    Signature,
};
use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_discovery::{Freshness, Source};
use pinproof_io::fs::Permissions;
use pinproof_io::{now, random};
use pinproof_signer::KeySource;
use serde_json::{Value, json};

const MAX_BODY_BYTES: usize = 256 << 20;

/// Sign and verify HTTP requests with Web Bot Auth (RFC 9421)
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a key that signs requests, and print its id, for `issue --wba-jkt`
    Keygen {
        /// The key goes in NAME.ed25519.pem
        #[arg(long)]
        name: String,
        /// The folder for it
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        output_dir: PathBuf,
        /// Replace a key that is there
        #[arg(long)]
        force: bool,
    },
    /// Print the key directory of these keys
    Directory {
        /// An Ed25519 or RSA private key, as for `sign`. It can be repeated
        #[arg(long, value_name = "KEY", required = true)]
        key: Vec<KeySource>,
    },
    /// Print the headers that sign a request. Each --header is covered, and so is the --body
    Sign(Sign),
    /// Say who signed a request, as JSON. To check a credential with it, use `verify --url`
    Verify(Verify),
}

#[derive(clap::Args)]
#[command(next_help_heading = "The HTTP request")]
pub struct RequestArgs {
    /// Its URL, spelled as it is sent
    #[arg(long)]
    url: Option<String>,
    /// Its method
    #[arg(long, default_value = "GET")]
    method: String,
    /// One of its headers. It can be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// A file that holds its body, byte for byte [default: it has none]
    #[arg(long, value_name = "FILE", requires = "url")]
    body: Option<PathBuf>,
}

impl RequestArgs {
    fn headers(&self) -> Result<Vec<(&str, &str)>> {
        // The line is not quoted, since it may hold a token.
        let lines = self
            .header
            .iter()
            .map(|line| line.split_once(':').filter(|(name, _)| !name.is_empty()));
        lines.collect::<Option<_>>().context("a --header is written \"Name: value\"")
    }

    pub fn load(&self) -> Result<Option<HttpRequest>> {
        let Some(url) = &self.url else { return Ok(None) };
        let body = self.body.as_ref().map(|path| files::read(path, MAX_BODY_BYTES)).transpose()?;
        let body = body.as_ref().map_or(&[][..], |body| &body[..]);
        ensure!(body.len() <= MAX_BODY_BYTES, "the --body is over {MAX_BODY_BYTES} bytes");
        let request = HttpRequest::to(&self.method, url)?.body(body);
        Ok(Some(
            self.headers()?
                .into_iter()
                .fold(request, |request, (name, value)| request.header(name, value)),
        ))
    }
}

#[derive(clap::Args)]
struct Sign {
    /// The Ed25519 key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    key: KeySource,
    /// The origin whose directory lists it, such as https://example.com, or the URL of a JWK Set
    #[arg(long, value_name = "URL")]
    signature_agent: DirectoryUrl,
    /// Cover this parameter in place of the whole query. It can be repeated
    #[arg(long, value_name = "NAME")]
    query_param: Vec<String>,
    /// Cover the whole query, even with --query-param
    #[arg(long)]
    query: bool,
    /// How long the signature lasts
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    validity: u32,
    /// Write Signature-Agent as a bare string, for older verifiers
    #[arg(long)]
    legacy_signature_agent: bool,
    #[command(flatten)]
    request: RequestArgs,
}

#[derive(clap::Args)]
struct Verify {
    /// Take the keys from this file, whatever directory the request names [default: fetch that one]
    #[arg(long, value_name = "FILE")]
    directory: Option<PathBuf>,
    /// Require the key to have signed the directory that is fetched
    #[arg(long, conflicts_with = "directory")]
    require_proof: bool,
    /// The longest that a signature may last
    #[arg(long, value_name = "SECONDS", default_value_t = 86_400)]
    max_validity: u64,
    /// Judge at this time, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<UnixTime>,
    /// Also give the signed text of each signature
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    network: Network,
}

pub async fn run(args: &Args) -> Result<ExitCode> {
    match &args.command {
        Command::Keygen { name, output_dir, force } => {
            files::check_key_id(name)?;
            let (key, path) = (
                PrivateKey::from_seed(&*random()?),
                output_dir.join(format!("{name}.ed25519.pem")),
            );
            ensure!(
                *force || path.symlink_metadata().is_err(),
                "{} exists; --force replaces it",
                path.display()
            );
            files::create_private_folder(output_dir)?;
            (if *force { files::replace } else { files::write_new })(
                &path,
                key.expose_pem()?.as_bytes(),
                Permissions::Private,
            )?;
            note(format_args!("wrote {}", path.display()));
            say(PublicKey::from(key.public_key()).id())?;
        }
        Command::Directory { key } => {
            let keys = key.iter().map(KeySource::request_key).collect::<Result<Vec<_>, _>>()?;
            say_json(&KeyDirectory::new(keys)?.to_json())?;
        }
        Command::Sign(sign) => sign.run()?,
        Command::Verify(verify) => return verify.run().await,
    }
    Ok(ExitCode::SUCCESS)
}

impl Sign {
    fn run(&self) -> Result<()> {
        let request = self.request.load()?.context("give --url")?;
        let mut coverage = Coverage::default();
        for name in self.request.headers()?.into_iter().map(|(name, _)| name.to_ascii_lowercase()) {
            if !coverage.headers.contains(&name) {
                coverage.headers.push(name);
            }
        }
        (coverage.query_parameters, coverage.query) =
            (self.query_param.clone(), self.query || self.query_param.is_empty());
        (coverage.validity, coverage.is_legacy) = (self.validity, self.legacy_signature_agent);
        let signer = RequestSigner::new(self.key.ed25519()?, self.signature_agent.clone());
        for (name, value) in signer.sign(&request, &coverage, now(), &*random()?)? {
            say(format_args!("{name}: {value}"))?;
        }
        Ok(())
    }
}

/// Who made a signature: its key's id, and the directory that was seen to list that key.
type Outcome = Result<(String, Option<DirectoryUrl>), Fault>;

fn describe(outcome: &Outcome) -> Value {
    match outcome {
        Ok((key_id, directory)) => {
            let directory = directory.as_ref().map(DirectoryUrl::as_str);
            json!({"outcome": "verified", "keyid": key_id, "signature_agent": directory})
        }
        Err(fault) => {
            let outcome = if fault.is_invalid() { "invalid" } else { "unverified" };
            json!({"outcome": outcome, "error_message": fault.to_string()})
        }
    }
}

async fn fetch_and_verify(
    source: &impl Source,
    signature: Result<Signature, Fault>,
    rules: &Rules,
    now: UnixTime,
) -> Outcome {
    let signature = signature?;
    signature.check_time(rules, now)?;
    let url = signature.directory();
    let absent = SourceError::Unavailable("there is none at that URL".into());
    let keys = source.key_directory(url, Freshness::Cached).await;
    let keys = keys.and_then(|keys| keys.ok_or(absent));
    let keys = keys.map_err(|error| Fault::Directory { url: url.clone(), error })?;
    signature.verify(&keys, rules, now).map(|signed| (signed.key_id, Some(signed.directory)))
}

impl Verify {
    /// Each signature stands or falls by itself, even one that covers another.
    async fn outcomes(&self, request: &HttpRequest) -> Result<Vec<(String, Outcome)>> {
        let mut rules = Rules::default();
        (rules.max_validity, rules.requires_proof) = (self.max_validity, self.require_proof);
        let now = self.at.unwrap_or_else(now);
        if let Some(path) = &self.directory {
            let keys = crate::inputs::document(
                path,
                "key directory",
                KeyDirectory::MAX_BYTES,
                KeyDirectory::parse,
            )?;
            let all = Signature::verify_with_keys(request, &keys, &rules, now).into_iter();
            return Ok(all.map(|(label, key_id)| (label, key_id.map(|id| (id, None)))).collect());
        }
        let (https, mut outcomes) = (self.network.https()?, Vec::new());
        for (label, signature) in Signature::labelled(request) {
            outcomes.push((label, fetch_and_verify(&https, signature, &rules, now).await));
        }
        Ok(outcomes)
    }

    async fn run(&self) -> Result<ExitCode> {
        let request = self.request.load()?.context("give --url")?;
        let outcomes = self.outcomes(&request).await?;
        let unsigned: Outcome = Err(Fault::Unsigned);
        // The first that verifies wins, and then the first that is invalid.
        let rank = |outcome: &&Outcome| outcome.as_ref().err().map(|fault| !fault.is_invalid());
        let outcome =
            outcomes.iter().map(|(_, outcome)| outcome).min_by_key(rank).unwrap_or(&unsigned);
        let mut result = describe(outcome);
        for (label, outcome) in outcomes.iter().filter(|_| outcomes.len() > 1) {
            result["signatures"][label] = describe(outcome);
        }
        for (label, base) in Signature::bases(&request).into_iter().filter(|_| self.explain) {
            result["signed"][label] =
                base.ok().map(|base| String::from_utf8_lossy(&base).into_owned()).into();
        }
        say_json(&result)?;
        Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
