//! Recording a trail, and verifying one.

use std::path::{Path, PathBuf};

use pinproof_core::agent::wba;
use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_core::trail::{Chunk, Intent, WriteError};
use pinproof_trail::{Error, Options};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::agent::{self, block_on};
use crate::failure::parse_all;
use crate::keys::Keys;
use crate::portable::trail::{VerifyOptions, judge, read};
use crate::{Failure, Outcome, options, parse, random, time};

fn private_key(file: &[u8]) -> Outcome<PrivateKey> {
    PrivateKey::decode(file).map_err(Failure::argument)
}

/// The key in `file`, or a new one, as JSON: its PEM, its public half in hex, and its id.
pub fn key(file: Option<&[u8]>) -> Outcome<String> {
    let key = file.map_or_else(|| Ok(PrivateKey::from_seed(&*random()?)), private_key)?;
    let (pem, public) = (key.expose_pem().map_err(Failure::system)?, key.public_key());
    let (digits, id) = (hex::encode(public.as_bytes()), wba::PublicKey::from(public).id());
    Ok(json!({"private_key": *pem, "public_key": digits, "id": id}).to_string())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RecorderOptions {
    intent: Option<Box<RawValue>>,
    credential: Option<String>,
    checkpoint: Option<PathBuf>,
    withhold: Vec<String>,
    openings: Option<PathBuf>,
    sync: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenChunk {
    id: Option<String>,
    pin: String,
}

/// An open trail. Each method that records gives the record's index.
pub struct Recorder(pinproof_trail::Recorder);

impl Recorder {
    /// `key` is the contents of an Ed25519 key's file.
    pub fn open(path: &Path, key: &[u8], options_json: &str) -> Outcome<Self> {
        let settings: RecorderOptions = options(options_json)?;
        let intent = settings.intent.map(|raw| Intent::parse(raw.get().as_bytes())).transpose();
        let intent =
            intent.map_err(|why| Failure::argument(format!("the intent is invalid: {why}")))?;
        let all = Options::default().withhold(parse_all(&settings.withhold)?);
        let all = intent.into_iter().fold(all, Options::intent);
        let all = settings.credential.into_iter().fold(all, Options::credential);
        let all = settings.checkpoint.into_iter().fold(all, Options::checkpoint);
        let all = settings.openings.into_iter().fold(all, Options::openings);
        let all = if settings.sync == Some(false) { all.without_sync() } else { all };
        Ok(Self(pinproof_trail::Recorder::open(path, private_key(key)?, all)?))
    }

    /// `payload` is a JSON object, whose numbers are kept as they are written.
    pub fn record(&self, kind: &str, payload: &str, answers: Option<u32>) -> Outcome<u32> {
        let payload: &RawValue = serde_json::from_str(payload).map_err(Error::from)?;
        Ok(self.0.record(parse(kind)?, &payload, answers.map(|start| start as usize))? as u32)
    }

    /// `chunks` is a JSON array of objects with a `pin` and perhaps an `id`.
    pub fn retrieved(&self, chunks: &str) -> Outcome<u32> {
        let given: Vec<GivenChunk> = options(chunks)?;
        let chunks = Vec::from_iter(
            given.iter().map(|chunk| Chunk { id: chunk.id.as_deref(), pin: &chunk.pin }),
        );
        Ok(self.0.retrieved(&chunks)? as u32)
    }

    /// Hands the trail over to `key`.
    pub fn rotate(&self, key: &[u8]) -> Outcome<u32> {
        Ok(self.0.rotate(private_key(key)?)? as u32)
    }

    /// The text of a new checkpoint.
    pub fn checkpoint(&self) -> Outcome<String> {
        Ok(self.0.checkpoint()?.to_json())
    }

    /// Ends the run, and gives the text of its last checkpoint.
    pub fn close(&self, final_output: Option<&str>) -> Outcome<String> {
        Ok(self.0.close(final_output)?.to_json())
    }

    /// Lets go of the file, and leaves the run unclosed.
    pub fn abandon(&self) {
        self.0.abandon();
    }
}

/// Where a trail is.
pub enum Given<'a> {
    /// In this file.
    Path(&'a Path),
    /// In these contents of its file, and of the file of its withheld content.
    Contents(&'a [u8], Option<&'a [u8]>),
}

/// The verdict on a trail, as JSON. `pins` check its retrieved chunks, and `agents` its credential. This blocks.
pub fn verify(
    trail: Given<'_>,
    pins: Option<&Keys>,
    agents: Option<&agent::Verifier>,
    options_json: &str,
) -> Outcome<String> {
    let settings: VerifyOptions = options(options_json)?;
    let mut expected = settings.expected(pins.map(Keys::current).transpose()?, agents.is_some())?;
    let trail = match trail {
        Given::Path(path) => pinproof_trail::read(path, settings.openings.as_deref())?,
        Given::Contents(file, openings) => read(file, openings)?,
    };
    if let Some(agents) = agents {
        let outcome = agents.inner.verify_trail(&trail, time(settings.at), time(None));
        expected = expected.agent(block_on(async { outcome.await.map_err(Failure::system) })?);
    }
    Ok(judge(&trail, &expected))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::File { .. } | Error::Randomness(_) | Error::Full => Self::system(error),
            Error::Invalid { .. } | Error::RolledBack(_) | Error::Write(WriteError::Damaged(_)) => {
                Self::new("TRAIL_INVALID", error)
            }
            _ => Self::argument(error),
        }
    }
}
