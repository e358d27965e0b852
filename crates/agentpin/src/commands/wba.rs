use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use pinproof_cli::files;
use pinproof_cli::output::{note, say, say_json};
use pinproof_cli::sources::Network;
use pinproof_core::UnixTime;
use pinproof_core::agent::wba::{
    Coverage, DirectoryUrl, HttpRequest, KeyDirectory, PublicKey, RequestSigner, Rules, Signature,
};
use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_discovery::{Sources, StaticKeyDirectory};
use pinproof_io::fs::Permissions;
use pinproof_io::{now, random};
use pinproof_signer::KeySource;
use serde_json::json;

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
    /// Print the three headers that sign a request. Each --header is covered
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
        let request = HttpRequest::to(&self.method, url)?;
        Ok(Some(
            self.headers()?
                .into_iter()
                .fold(request, |request, (name, value)| request.header(name, value)),
        ))
    }
}

#[derive(clap::Args)]
struct Sign {
    /// The Ed25519 key: a file, env:VARIABLE or a pkcs11: URI
    #[arg(long, value_name = "KEY")]
    key: KeySource,
    /// The URL of the directory that lists it
    #[arg(long, value_name = "URL")]
    signature_agent: DirectoryUrl,
    /// Also cover this parameter of the query. It can be repeated
    #[arg(long, value_name = "NAME")]
    query_param: Vec<String>,
    /// Also cover the whole query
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
        (coverage.query_parameters, coverage.query) = (self.query_param.clone(), self.query);
        (coverage.validity, coverage.is_legacy) = (self.validity, self.legacy_signature_agent);
        let signer = RequestSigner::new(self.key.ed25519()?, self.signature_agent.clone());
        for (name, value) in signer.sign(&request, &coverage, now(), &*random()?)? {
            say(format_args!("{name}: {value}"))?;
        }
        Ok(())
    }
}

impl Verify {
    fn sources(&self, request: &HttpRequest) -> Result<Sources> {
        let Some(path) = &self.directory else {
            return Ok(Sources::new().then(self.network.https()?));
        };
        let keys = crate::inputs::document(
            path,
            "key directory",
            KeyDirectory::MAX_BYTES,
            KeyDirectory::parse,
        )?;
        let named = Signature::all(request).into_iter().flatten();
        Ok(named
            .map(|signature| StaticKeyDirectory::new(signature.directory().clone(), keys.clone()))
            .fold(Sources::new(), Sources::then))
    }

    async fn run(&self) -> Result<ExitCode> {
        let request = self.request.load()?.context("give --url")?;
        let mut rules = Rules::default();
        (rules.max_validity, rules.requires_proof) = (self.max_validity, self.require_proof);
        let now = self.at.unwrap_or_else(now);
        let outcome = self.sources(&request)?.verify_signature(&request, &rules, now).await;
        let mut result = match &outcome {
            Ok(signed) => {
                // With a file, nothing shows that the directory which the request names has this key.
                let directory = self.directory.is_none().then(|| signed.directory.as_str());
                json!({"outcome": "verified", "keyid": signed.key_id, "signature_agent": directory})
            }
            Err(fault) => {
                let outcome = if fault.is_invalid() { "invalid" } else { "unverified" };
                json!({"outcome": outcome, "error_message": fault.to_string()})
            }
        };
        for (label, base) in Signature::bases(&request).into_iter().filter(|_| self.explain) {
            result["signed"][label] =
                base.ok().map(|base| String::from_utf8_lossy(&base).into_owned()).into();
        }
        say_json(&result)?;
        Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
