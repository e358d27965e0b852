use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pinproof_cli::files;
use pinproof_cli::output::{escape_json, note, say, say_json};
use pinproof_core::agent::{Domain, Signer};
use pinproof_core::schema::{Schema, SignedSchema, Skill, SkillClaims, Version};
use pinproof_io::fs::Permissions;
use pinproof_io::now;
use pinproof_signer::{KeySource, P256};
use serde_json::{Map, Value, json};

use super::inputs::{self, Input, Inputs};
use super::{Lifetime, Verbosity};

/// Sign a schema, a folder of them, or a skill
#[derive(clap::Args)]
#[command(mut_arg("batch", |flag| flag.requires("output_dir")), mut_arg("skill", |flag| flag.requires("domain")))]
pub struct Args {
    /// The P-256 key: a file, env:VARIABLE, or a pkcs11:, vault: or command: source
    #[arg(long, value_name = "KEY")]
    key: KeySource,
    #[command(flatten)]
    inputs: Inputs,
    /// The signed file [default: standard output]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["batch", "skill"])]
    output: Option<PathBuf>,
    /// The folder for a batch's signed files
    #[arg(long, value_name = "FOLDER", requires = "batch")]
    output_dir: Option<PathBuf>,
    /// What is added to each of their names
    #[arg(long, default_value = "_signed", allow_hyphen_values = true)]
    suffix: String,
    /// The domain that publishes a skill's key
    #[arg(long)]
    domain: Option<Domain>,
    /// The id of a skill's key [default: its fingerprint]
    #[arg(long, value_name = "ID", requires = "skill")]
    kid: Option<String>,
    #[command(flatten)]
    lifetime: Lifetime,
    /// Sign as this version of SchemaPin does. Verifiers of 1.3 need 1.3, in which a skill's domain is not signed
    #[arg(long, value_name = "1.3|1.4", default_value = "1.4")]
    compat: Version,
    /// Sign an object that has no type, $schema or inputSchema
    #[arg(long)]
    no_validate: bool,
    #[command(flatten)]
    metadata: Metadata,
    #[command(flatten)]
    verbosity: Verbosity,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Metadata, which is not signed")]
struct Metadata {
    /// Who wrote the tool
    #[arg(long, value_name = "NAME")]
    developer: Option<String>,
    /// Its version
    #[arg(long)]
    version: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A JSON object of more
    #[arg(long, value_name = "FILE")]
    metadata: Option<PathBuf>,
}

impl Metadata {
    fn load(&self) -> Result<Option<Value>> {
        let given = [
            ("developer", &self.developer),
            ("version", &self.version),
            ("description", &self.description),
        ];
        let mut all = Map::from_iter(
            given
                .into_iter()
                .filter_map(|(name, value)| Some((name.into(), value.as_deref()?.into()))),
        );
        if let Some(path) = &self.metadata {
            let more = Schema::parse(&inputs::read(Some(path))?);
            let more =
                more.with_context(|| format!("cannot use {} as metadata", path.display()))?;
            all.extend(serde_json::from_str::<Map<_, _>>(&more.canonical())?);
        }
        Ok((!all.is_empty()).then(|| all.into()))
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (key, metadata) = (args.key.p256()?, args.metadata.load()?);
    let sign = |input: Input| {
        let signed = match &input {
            Input::Schema(path) => args.sign_schema(path.as_ref(), &key, metadata.as_ref()),
            Input::Skill(folder) => args.sign_skill(folder, &key),
        };
        signed
            .map(|(output, text)| (input.name(), output, text))
            .with_context(|| format!("cannot sign {}", input.name()))
    };
    // All are signed before any is written.
    let all = args.inputs.list()?.into_iter().map(sign).collect::<Result<Vec<_>>>()?;
    let mut taken = HashMap::new();
    for (input, output, _) in &all {
        // Some file systems take two cases for one name.
        let name = output.as_ref().map(|path| path.to_string_lossy().to_lowercase());
        if let Some(other) = taken.insert(name, input) {
            bail!("{other} and {input} would be written to the same file");
        }
    }
    if args.verbosity.verbose {
        note(format_args!("The key's fingerprint is {}", key.public_key().fingerprint()));
    }
    args.output_dir.iter().try_for_each(std::fs::create_dir_all)?;
    let mut results = Vec::new();
    for (input, output, text) in all {
        let Some(output) = output else {
            return Ok(escape_json(&text).lines().try_for_each(say)?);
        };
        files::replace(&output, text.as_bytes(), Permissions::Public)?;
        if !args.verbosity.json && !args.verbosity.quiet {
            say(format_args!("signed {input}: wrote {}", output.display()))?;
        }
        results
            .push(json!({"input": input, "output": output.to_string_lossy(), "status": "success"}));
    }
    let summary = json!({"results": results, "total": results.len(), "successful": results.len(), "failed": 0});
    if args.verbosity.json {
        say_json(&summary)?;
    }
    Ok(())
}

impl Args {
    /// Where the signed file goes, and its text.
    fn sign_schema(
        &self,
        path: Option<&PathBuf>,
        key: &P256,
        metadata: Option<&Value>,
    ) -> Result<(Option<PathBuf>, String)> {
        ensure!(
            self.lifetime.expires_in.is_none(),
            "only a skill's signature can expire; SchemaPin signs nothing beside a schema"
        );
        let file = inputs::read(path)?;
        let schema = Schema::parse(&file)?;
        ensure!(
            schema.is_recognised() || SignedSchema::parse(&file).is_err(),
            "it is signed already"
        );
        ensure!(
            self.no_validate || schema.is_recognised(),
            "it has no type, $schema or inputSchema; --no-validate signs it all the same"
        );
        let in_batch = self.output_dir.as_ref().zip(path).map(|(folder, path)| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            folder.join(format!("{stem}{}.json", self.suffix))
        });
        let output = in_batch.or_else(|| self.output.clone());
        // A mistyped output path must not overwrite a key, or the schema itself.
        if let Some(old) = output.as_ref().filter(|path| path.is_file()) {
            let file = inputs::read(Some(old))?;
            let can_overwrite = file.is_empty() || SignedSchema::parse(&file).is_ok();
            ensure!(
                can_overwrite,
                "{} exists and is not a signed schema, so it is left alone",
                old.display()
            );
        }
        Ok((output, schema.sign(key, self.compat, metadata, now()).map_err(|why| anyhow!(why))?))
    }

    fn sign_skill(&self, folder: &Path, key: &P256) -> Result<(Option<PathBuf>, String)> {
        let (skill, whole) = (pinproof_discovery::read_skill(folder)?, folder.canonicalize()?);
        let key_file = self.key.path().and_then(|path| path.canonicalize().ok());
        ensure!(
            !key_file.is_some_and(|path| path.starts_with(&whole)),
            "the private key is in the folder, and would be published with it"
        );
        let (name, time) = (whole.file_name().unwrap_or_default().to_string_lossy(), now());
        let claims = SkillClaims {
            version: self.compat,
            domain: self.domain.as_ref().context("give --domain")?,
            kid: self.kid.as_deref(),
            folder: &name,
            expires_at: self.lifetime.end(time),
        };
        let text = skill.sign(key, claims, time);
        Ok((Some(folder.join(Skill::SIGNATURE)), text.map_err(|why| anyhow!(why))?))
    }
}
