use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use pinproof_cli::anchor::{self, AuthorityArgs, Imprint};
use pinproof_core::UnixTime;
use pinproof_core::encoding::Digest;
use pinproof_core::seal::Seal;
use pinproof_store::{Fault, Sealed};
use serde::{Serialize, Serializer};

use crate::Outcome;
use crate::seal_args::{self, SealFile};

/// How far the sealer's clock may be ahead of the authority's.
const MAX_SKEW_SECONDS: i64 = 300;

/// Get a timestamp on a seal from an RFC 3161 authority, and store it as SEAL.tsr
///
/// With `--tsa-cert`, a reader of the seal then learns when it existed, on another's word than the sealer's. An
/// earlier timestamp is kept as SEAL.tsr.1, SEAL.tsr.2 and so on. Exits 0, or 2 on an error.
#[derive(clap::Args)]
pub struct Args {
    /// The seal
    #[arg(value_name = "SEAL")]
    seal: PathBuf,
    #[command(flatten)]
    authority: AuthorityArgs,
}

pub async fn run(args: &Args) -> Result<Outcome> {
    let seal = Sealed::open(&args.seal)?.newest()?;
    let token = args.authority.fetch(&imprint(&seal)).await?;
    check_date(&seal, token.claimed_time())
        .map_err(|why| anyhow!("{why}; no reader would accept it, so it is not stored"))?;
    anchor::store(&args.seal, &token, &format!("seal {}", seal.sequence()))?;
    Ok(Outcome::Success)
}

/// The seal that a trusted authority has timestamped: the newest, or one that the newest follows from.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Anchored {
    pub sequence: u64,
    /// When it existed, by the authority's word.
    #[serde(serialize_with = "as_text")]
    pub time: UnixTime,
    /// When it was made, by the sealer's word.
    #[serde(serialize_with = "as_text")]
    pub signed_at: UnixTime,
    /// How many seals have followed it. The timestamp says nothing of them.
    pub later_seals: usize,
}

fn as_text<S: Serializer>(time: &UnixTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl Display for Anchored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sequence, time, signed_at, later_seals } = self;
        write!(f, "seal {sequence}, which is dated {signed_at}, existed by {time}")?;
        match later_seals {
            0 => Ok(()),
            1 => write!(f, "; the seal after it is not anchored"),
            _ => write!(f, "; the {later_seals} seals after it are not anchored"),
        }
    }
}

/// The flag of the commands that verify a seal.
#[derive(clap::Args)]
pub struct Check {
    /// Check the seal's timestamp, FILE.tsr, against the authorities in this file, and report its time
    #[arg(long, value_name = "FILE", requires = "seal", help_heading = "Seal")]
    tsa_cert: Option<PathBuf>,
}

impl Check {
    /// `None` if no timestamp is asked for, or if there is no `accepted` seal for it to be of.
    pub fn run(
        &self,
        file: &SealFile,
        accepted: Option<&Seal>,
    ) -> Result<Option<Result<Anchored, Fault>>> {
        let (Some(tsa_cert), Some(path), Some(seal)) = (&self.tsa_cert, file.path(), accepted)
        else {
            return Ok(None);
        };
        Ok(Some(check(path, (&seal_args::open(path)?, seal), tsa_cert)?.map_err(Fault::Anchor)))
    }

    pub fn is_asked(&self) -> bool {
        self.tsa_cert.is_some()
    }
}

/// Finds the seal that the timestamp beside `seal_path` is for, among `accepted` and those before it.
///
/// The inner error says why the timestamp fails, and the outer one why it could not be checked.
fn check(
    seal_path: &Path,
    (sealed, accepted): (&Sealed, &Seal),
    tsa_cert: &Path,
) -> Result<Result<Anchored, String>> {
    let (authorities, path) = (anchor::read_authorities(tsa_cert)?, anchor::token_path(seal_path));
    Ok(anchor::read_timestamp(&path, &authorities)?.and_then(|timestamp| {
        let time = timestamp.time();
        let found = find(sealed, accepted, timestamp.imprint());
        let (later_seals, seal) = found.ok_or_else(|| {
            let path = path.display();
            format!("the timestamp {path} is not for this seal, or for any before it in its log")
        })?;
        let signed_at = check_date(&seal, time)?;
        Ok(Anchored { sequence: seal.sequence(), time, signed_at, later_seals })
    }))
}

/// The newest seal up to `accepted` that existed once `wanted` did, and how many follow it up to there.
fn find(sealed: &Sealed, accepted: &Seal, wanted: &Imprint) -> Option<(usize, Seal)> {
    // A writer may have advanced and anchored the seal while this reader ran. A later seal names those before it
    // by hash, so its timestamp is theirs too.
    let since = sealed.newest().into_iter().flat_map(|newest| sealed.history(newest));
    let is_covered = since
        .take_while(|seal| seal.sequence() >= accepted.sequence())
        .skip_while(|seal| imprint(seal) != *wanted)
        .any(|seal| seal.hash() == accepted.hash());
    match is_covered {
        true => Some((0, accepted.clone())),
        false => {
            sealed.history(accepted.clone()).enumerate().find(|(_, seal)| imprint(seal) == *wanted)
        }
    }
}

/// The hash of the seal's file as a sealer writes it, which can still be computed once the file is replaced.
fn imprint(seal: &Seal) -> Imprint {
    *Digest::of(format!("{:#}\n", seal.to_json()).as_bytes()).as_bytes()
}

/// The seal's own date, unless that is after the time by which it existed.
fn check_date(seal: &Seal, existed_by: UnixTime) -> Result<UnixTime, String> {
    let sequence = seal.sequence();
    let date = seal.to_json()["signed_at"].as_str().and_then(|text| text.parse::<UnixTime>().ok());
    let date = date.ok_or_else(|| format!("seal {sequence} has no date"))?;
    if date.seconds().saturating_sub(existed_by.seconds()) > MAX_SKEW_SECONDS {
        return Err(format!(
            "seal {sequence} is dated {date}, but its timestamp says that it existed by {existed_by}"
        ));
    }
    Ok(date)
}
