//! The timestamps of a file `F`: the newest is `F.tsr`, and earlier ones are `F.tsr.1`, `F.tsr.2` and so on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pinproof_io::fs::{self, Permissions};
use pinproof_timestamp::AuthorityUrl;
pub use pinproof_timestamp::{Authorities, Imprint, Timestamp, Token};

use crate::files;
use crate::output::{note, say};

const MAX_CERTIFICATES_BYTES: usize = 4 << 20;

/// The flags that say whom to ask for a timestamp.
#[derive(clap::Args)]
pub struct AuthorityArgs {
    /// The URL of an RFC 3161 timestamp authority. It is sent a hash, and nothing else of the file
    #[arg(long, value_name = "URL")]
    tsa: AuthorityUrl,
    /// Store the timestamp only if it chains to a certificate in this file
    #[arg(long, value_name = "FILE")]
    tsa_cert: Option<PathBuf>,
}

impl AuthorityArgs {
    /// A fresh token for `imprint`, checked as far as the flags allow.
    pub async fn fetch(&self, imprint: &Imprint) -> Result<Token> {
        let authorities = self.tsa_cert.as_deref().map(read_authorities).transpose()?;
        let cannot = || format!("cannot get a timestamp from {}", self.tsa);
        let token = pinproof_timestamp::fetch(&self.tsa, imprint).await.with_context(cannot)?;
        match authorities {
            Some(authorities) => {
                token.verify(&authorities).context("its answer is refused").with_context(cannot)?;
            }
            None => note(format_args!(
                "warning: the timestamp is signed by {}, which is not checked without --tsa-cert",
                token.claimed_signer()
            )),
        }
        Ok(token)
    }
}

/// Reads the file that `--tsa-cert` names.
pub fn read_authorities(path: &Path) -> Result<Authorities> {
    let file = files::read(path, MAX_CERTIFICATES_BYTES)?;
    ensure!(file.len() <= MAX_CERTIFICATES_BYTES, "{} is over 4 MiB", path.display());
    Authorities::parse(&file).with_context(|| {
        format!("{} is not a file of certificates in PEM or DER, or is damaged", path.display())
    })
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut path = file.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Where the newest token of `file` is kept.
pub fn token_path(file: &Path) -> PathBuf {
    with_suffix(file, ".tsr")
}

/// The earlier tokens of `file` with their numbers, oldest first.
pub fn earlier_tokens(file: &Path) -> Result<Vec<(u32, PathBuf)>> {
    let newest = token_path(file);
    let start = format!("{}.", newest.file_name().unwrap_or_default().to_string_lossy());
    let folder = newest.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    let cannot = || format!("cannot list {}", folder.display());
    let mut found = Vec::new();
    for entry in folder.read_dir().with_context(cannot)? {
        let name = entry.with_context(cannot)?.file_name();
        let number = name.to_string_lossy().strip_prefix(&start).and_then(|end| end.parse().ok());
        found.extend(number.map(|number: u32| (number, newest.with_file_name(&name))));
    }
    found.sort();
    Ok(found)
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    fs::read_if_present(path, Token::MAX_BYTES)
        .with_context(|| format!("cannot read {}", path.display()))
}

/// The token at `path`, or why there is none. The outer error is a file that cannot be read.
pub fn read_token(path: &Path) -> Result<Result<Token, String>> {
    Ok(match read_if_present(path)? {
        Some(bytes) => Token::parse(bytes).map_err(|why| refused(path, why)),
        None => Err(format!("there is no timestamp {}", path.display())),
    })
}

/// As [`read_token`], and one of `authorities` must vouch for it.
pub fn read_timestamp(path: &Path, authorities: &Authorities) -> Result<Result<Timestamp, String>> {
    let token = read_token(path)?;
    Ok(token.and_then(|token| token.verify(authorities).map_err(|why| refused(path, why))))
}

fn refused(path: &Path, why: pinproof_timestamp::Rejection) -> String {
    format!("the timestamp {} is refused: {why}", path.display())
}

/// Makes `token` the newest of `file`, and says that it covers `what`.
pub fn store(file: &Path, token: &Token, what: &str) -> Result<()> {
    let path = token_path(file);
    // An earlier time is the stronger evidence, and cannot be had again. It is copied and not moved, so that
    // a reader always finds a newest token.
    if let Some(earlier) = read_if_present(&path)? {
        ensure!(
            earlier.len() <= Token::MAX_BYTES,
            "{} is too large to be a timestamp, so it is left alone",
            path.display()
        );
        let last = earlier_tokens(file)?.last().map_or(0, |(number, _)| *number);
        let kept = with_suffix(&path, &format!(".{}", last.saturating_add(1)));
        files::write_new(&kept, &earlier, Permissions::Public)?;
        say(format_args!("kept the earlier timestamp as {}", kept.display()))?;
    }
    files::replace(&path, token.as_bytes(), Permissions::Public)?;
    Ok(say(format_args!("wrote {}: {what} existed by {}", path.display(), token.claimed_time()))?)
}
