//! Makes the lines of a trail.

use std::sync::Arc;

use chrono::{DateTime, SecondsFormat};

use super::chain::{Chain, Holder};
use super::record::{ED25519, Event, OURS, Record, hash};
use super::shapes::normalise_payload;
use super::withheld::withhold;
use super::{AUDIENCE, Checkpoint, Damage, Fault, Field, Intent, Kind, Trail};
use crate::UnixTime;
use crate::agent::{Credential, wba};
use crate::encoding::Json;
use crate::encoding::{Digest, DocumentError};
use crate::keys::{PublicKey, Signer, SignerError};
use crate::vector::Pin;

/// What to record.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its members")]
pub enum Entry<'a> {
    /// Any kind of record, with its payload as a JSON object. An end can name the start that it
    /// `answers`, by index, where calls overlap.
    Step { kind: Kind, payload: &'a str, answers: Option<usize> },
    /// The start of a run: with the agent's credential, and what was left of a torn last line.
    Start { credential: Option<&'a str>, torn: &'a [u8] },
    /// What the agent is to do.
    Declaration(&'a Intent),
    /// The chunks that a retriever returned.
    Retrieval(&'a [Chunk<'a>]),
    /// The handing over of the trail to another key.
    Rotation(Arc<dyn Signer>),
    /// The end of a run, with the agent's last words.
    Close(Option<&'a str>),
}

/// A retrieved chunk.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    /// Its id in its store.
    pub id: Option<&'a str>,
    /// Its pin, as stored.
    pub pin: &'a str,
}

/// What each record needs of the world.
pub struct Stamp {
    /// Microseconds since 1970.
    pub micros: i64,
    /// From a secure source of randomness, for the record's id and its salts.
    pub random: [u8; 32],
}

/// A signed record.
#[non_exhaustive]
pub struct Written {
    /// Its position, from 0.
    pub index: usize,
    /// Its line, with the line feed.
    pub line: String,
    /// The lines for [`Openings`](super::Openings), if anything was withheld.
    pub openings: String,
    /// The writer to go on with, once the line is stored.
    pub next: Writer,
}

/// Why nothing was written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum WriteError {
    #[error("the record is invalid: {0}")]
    Invalid(#[from] DocumentError),
    #[error("the record {0}")]
    Refused(Fault),
    #[error("the trail is damaged: {0}")]
    Damaged(Damage),
    #[error("the trail is held by another key")]
    OtherKey,
    #[error("the credential must have the audience {AUDIENCE} alone, and be bound to the key {0}")]
    Credential(String),
    #[error("the trail has no records")]
    Empty,
    #[error("cannot sign: {0}")]
    Signer(SignerError),
}

/// Signs one record after another. It stores nothing: see the crate `pinproof-trail`.
#[derive(Clone)]
pub struct Writer {
    chain: Chain,
    signer: Arc<dyn Signer>,
    first_key: PublicKey,
    withheld: Arc<[Field]>,
}

impl Writer {
    /// A writer that goes on from `trail`, which may be empty, and keeps only hashes of `withheld`.
    pub fn new(
        trail: &Trail,
        signer: Arc<dyn Signer>,
        withheld: &[Field],
    ) -> Result<Self, WriteError> {
        let key = signer.public_key();
        match (trail.damage(), trail.chain.holder) {
            (Some(damage), _) => return Err(WriteError::Damaged(damage.clone())),
            (None, Holder::Nobody) => {}
            (None, Holder::Key(holder)) if holder == key => {}
            _ => return Err(WriteError::OtherKey),
        }
        let first_key = trail.first_key().unwrap_or(key);
        Ok(Self { chain: trail.chain.clone(), signer, first_key, withheld: withheld.into() })
    }

    /// Whether the last record ends a run.
    pub fn is_closed(&self) -> bool {
        self.chain.is_closed
    }

    /// Signs the trail's length and tree head.
    pub fn checkpoint(&self, now: UnixTime) -> Result<Checkpoint, WriteError> {
        match self.chain.length {
            0 => Err(WriteError::Empty),
            length => Checkpoint::sign(length, self.chain.history.root(), &*self.signer, now)
                .map_err(WriteError::Signer),
        }
    }

    /// Signs the next record. This writer stays as it is, in case the line cannot be stored.
    pub fn write(&self, entry: Entry<'_>, stamp: &Stamp) -> Result<Written, WriteError> {
        let mut next = self.clone();
        let (kind, payload, marks) = match entry {
            Entry::Step { kind, payload, answers } => (
                kind,
                self.own(kind, payload, answers)?,
                Json::object([("answers", answers.into())]),
            ),
            Entry::Start { credential, torn } => {
                (Kind::Anchor, Json::object([]), self.start(credential, torn)?)
            }
            Entry::Declaration(intent) => {
                let members =
                    [("user_intent", intent.goal().into()), ("intent_spec", intent.0.clone())];
                (Kind::IntentDeclaration, Json::object(members), Json::Null)
            }
            Entry::Retrieval(chunks) => (Kind::Anchor, Json::object([]), retrieval(chunks)?),
            Entry::Rotation(signer) => {
                let key = Json::object([(
                    "new_signer_key",
                    hex::encode(signer.public_key().as_bytes()).into(),
                )]);
                next.signer = signer;
                (Kind::KeyTransition, Json::object([("key_transition", key)]), Json::Null)
            }
            Entry::Close(output) => {
                let marks = Json::object([("event", Event::Close.to_string().into())]);
                (Kind::AgentFinish, Json::object([("final_output", output.into())]), marks)
            }
        };
        let (payload, openings) = self.complete(payload, &marks, stamp)?;
        let line = self.sign(kind, payload, stamp)?.into_line();
        // As a verifier will read it, so that nothing is written that one would refuse.
        let record = Record::parse(line.trim_end().as_bytes())?;
        next.chain.extend(&record).map_err(WriteError::Refused)?;
        Ok(Written { index: self.chain.length, line, openings, next })
    }

    fn own(
        &self,
        kind: Kind,
        payload: &str,
        answers: Option<usize>,
    ) -> Result<Json, DocumentError> {
        crate::encoding::document::check_size(payload.as_bytes(), super::record::MAX_LINE_BYTES)?;
        let payload = Json::parse(payload)?;
        let problem = if payload.members().iter().any(|(name, _)| name == OURS) {
            "the member pinproof is the recorder's to write"
        } else if kind == Kind::KeyTransition {
            "a key_transition is written by rotating the key"
        } else if answers.is_some_and(|start| start >= self.chain.length) {
            "it answers a record that is not before it"
        } else {
            return Ok(payload);
        };
        Err(DocumentError::whole(problem))
    }

    fn start(&self, credential: Option<&str>, torn: &[u8]) -> Result<Json, WriteError> {
        let key = wba::PublicKey::from(self.first_key).id();
        // Any other would give whoever reads the trail a way into some service.
        let fits =
            |token| Credential::parse(token).is_ok_and(|parsed| parsed.is_for_trail_of(&key));
        if !credential.is_none_or(fits) {
            return Err(WriteError::Credential(key));
        }
        let event = if self.chain.length == 0 { Event::Open } else { Event::Resume };
        Ok(Json::object([
            ("event", event.to_string().into()),
            ("credential", credential.into()),
            ("torn", (!torn.is_empty()).then(|| Digest::of(torn).to_string()).into()),
        ]))
    }

    /// The payload in normal form, less what is withheld and with its place; and the openings.
    fn complete(
        &self,
        mut payload: Json,
        marks: &Json,
        stamp: &Stamp,
    ) -> Result<(Json, String), DocumentError> {
        normalise_payload(&mut payload)?;
        let mut ours = vec![
            ("v".into(), 1.into()),
            ("index".into(), self.chain.length.into()),
            ("history".into(), self.chain.history.root().to_string().into()),
        ];
        ours.extend_from_slice(marks.members());
        let mut openings = String::new();
        if let Json::Object(members) = &mut payload {
            openings = withhold(members, &self.withheld, &stamp.random);
            members.push((OURS.into(), Json::Object(ours)));
        }
        Ok((payload, openings))
    }

    fn sign(&self, kind: Kind, payload: Json, stamp: &Stamp) -> Result<Record, WriteError> {
        let time = DateTime::from_timestamp_micros(stamp.micros).unwrap_or_default();
        // The id is public, and must give nothing away of the salts.
        let noise = blake3::keyed_hash(&stamp.random, b"step_id");
        let noise = std::array::from_fn(|at| noise.as_bytes()[at]);
        let id = uuid::Builder::from_unix_timestamp_millis(
            time.timestamp_millis().unsigned_abs(),
            &noise,
        );
        let content = hash(&payload);
        let record = Record {
            step_id: id.into_uuid().to_string(),
            timestamp: time.to_rfc3339_opts(SecondsFormat::Micros, true),
            kind,
            payload,
            prev_hash: hex::encode(self.chain.last_content),
            content_hash: hex::encode(content),
            signature: None,
            signer: Some(*self.signer.public_key().as_bytes()),
            algorithm: ED25519.into(),
            is_meta_signed: true,
            is_all_signed: true,
            place: None,
        };
        let signature = self.signer.sign(&record.message([&self.chain.last_content, &content]));
        Ok(Record { signature: Some(signature.map_err(WriteError::Signer)?), ..record })
    }
}

fn retrieval(chunks: &[Chunk<'_>]) -> Result<Json, DocumentError> {
    let entry = |(at, chunk): (usize, &Chunk<'_>)| match Pin::parse(chunk.pin) {
        Ok(_) => Ok(Json::object([("id", chunk.id.into()), ("pin", chunk.pin.into())])),
        Err(why) => Err(DocumentError::whole(why).within(&format!("chunks[{at}]"))),
    };
    let chunks = chunks.iter().enumerate().map(entry).collect::<Result<_, _>>()?;
    Ok(Json::object([
        ("event", Event::Retrieval.to_string().into()),
        ("chunks", Json::List(chunks)),
    ]))
}
