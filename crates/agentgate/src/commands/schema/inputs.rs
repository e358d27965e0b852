//! What is to be signed or verified.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use globset::GlobBuilder;
use pinproof_cli::files;
use pinproof_core::schema::Schema;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["schema", "stdin", "batch", "skill"]))]
pub struct Inputs {
    /// A schema's file
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// A schema on standard input
    #[arg(long)]
    stdin: bool,
    /// A folder of schemas
    #[arg(long, value_name = "FOLDER")]
    batch: Option<PathBuf>,
    /// A skill's folder
    #[arg(long, value_name = "FOLDER")]
    skill: Option<PathBuf>,
    /// Which files of the batch count, with * for any text, in any case
    #[arg(long, default_value = "*.json", requires = "batch")]
    pattern: String,
}

pub enum Input {
    /// `None` is standard input.
    Schema(Option<PathBuf>),
    Skill(PathBuf),
}

impl Inputs {
    pub fn list(&self) -> Result<Vec<Input>> {
        let Some(folder) = &self.batch else {
            return Ok(vec![
                self.skill.clone().map_or(Input::Schema(self.schema.clone()), Input::Skill),
            ]);
        };
        let entries = folder.read_dir().and_then(|all| all.collect::<io::Result<Vec<_>>>());
        let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
        let pattern =
            GlobBuilder::new(&self.pattern).case_insensitive(true).build()?.compile_matcher();
        let is_chosen = |entry: &&std::fs::DirEntry| {
            pattern.is_match(entry.file_name()) && !entry.path().is_dir()
        };
        let mut paths = Vec::from_iter(entries.iter().filter(is_chosen).map(|entry| entry.path()));
        // An empty folder must not pass for one that verified.
        ensure!(!paths.is_empty(), "{} has no file like {}", folder.display(), self.pattern);
        paths.sort();
        // Opening a pipe would never return.
        if let Some(other) = paths.iter().find(|path| !path.is_file()) {
            bail!("{} is not a regular file", other.display());
        }
        Ok(paths.into_iter().map(Some).map(Input::Schema).collect())
    }
}

impl Input {
    pub fn name(&self) -> String {
        match self {
            Self::Schema(None) => "stdin".into(),
            Self::Schema(Some(path)) | Self::Skill(path) => path.display().to_string(),
        }
    }
}

pub fn read(path: Option<&PathBuf>) -> Result<Vec<u8>> {
    let Some(path) = path else {
        return Ok(pinproof_io::fs::read_from(io::stdin(), Schema::MAX_BYTES)?);
    };
    files::read(path, Schema::MAX_BYTES)
}
