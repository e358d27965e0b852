//! A file, read as far as its chain holds.

use std::borrow::Cow;

use super::chain::{Chain, Damage, Fault, Pending};
use super::record::{Event, OURS, Record};
use super::step::Step;
use super::{Checkpoint, Intent, Kind, Openings};
use crate::UnixTime;
use crate::agent::Possession;
use crate::encoding::{DocumentError, Json, decode_text};
use crate::keys::{BatchVerifier, PublicKey, Signed};

/// The records of a file up to its first bad one. They hold together under the first record's key;
/// whether that is a key to trust is for `pinproof_intent::judge` to say.
pub struct Trail {
    steps: Vec<Step>,
    /// One for each step. All have been verified.
    pub(super) signatures: Vec<Pending>,
    pub(super) chain: Chain,
    lines: usize,
    damage: Option<Damage>,
    torn: usize,
}

impl Trail {
    /// The largest file.
    pub const MAX_BYTES: usize = 1 << 30;

    /// Checks each record's link, hash, signature, key and place. `openings` put withheld content back.
    ///
    /// It is an error only if the file is too large, or does not even start with a record.
    pub fn read(file: &[u8], openings: &Openings) -> Result<Self, DocumentError> {
        crate::encoding::document::check_size(file, Self::MAX_BYTES)?;
        let file = as_utf8(file)?;
        let (whole, torn) = split_torn(&file);
        let mut trail = Self {
            steps: Vec::new(),
            signatures: Vec::new(),
            chain: Chain::default(),
            lines: lines(whole).count(),
            damage: None,
            torn: torn.len(),
        };
        for (index, (line, text)) in lines(whole).enumerate() {
            let (step_id, fault) = match Record::parse(text) {
                Ok(record) => match trail.chain.extend(&record) {
                    Ok(pending) => {
                        trail.signatures.push(pending);
                        trail.steps.push(Step::new(record, line, openings));
                        continue;
                    }
                    Err(fault) => (record.step_id, fault),
                },
                Err(why) if index == 0 => {
                    return Err(DocumentError::whole(format!(
                        "line {line} is not a record: {why}"
                    )));
                }
                Err(why) => (String::new(), Fault::Malformed(why)),
            };
            trail.damage = Some(Damage { index, line, step_id, fault });
            break;
        }
        if let Some(index) = first_forged(&trail.signatures) {
            trail.damage = Some(trail.steps[index].damage(index, Fault::Signature));
            trail.steps.truncate(index);
            trail.signatures.truncate(index);
        }
        Ok(trail)
    }

    /// The first bad record.
    pub fn damage(&self) -> Option<&Damage> {
        self.damage.as_ref()
    }

    /// The length in bytes of a last line that was cut short as it was written. It is not a record.
    pub fn torn_bytes(&self) -> usize {
        self.torn
    }

    /// The number of good records.
    pub fn length(&self) -> usize {
        self.steps.len()
    }

    /// The good records.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The number of whole lines, those after any damage included.
    pub fn line_count(&self) -> usize {
        self.lines
    }

    /// Whether Pinproof wrote the last record, and it is not a closing record.
    pub fn is_unclosed(&self) -> bool {
        self.chain.is_indexed && !self.chain.is_closed
    }

    /// The damage to report if the trail does not start under `key`.
    pub fn check_first_key(&self, key: PublicKey) -> Result<(), Damage> {
        match (self.steps.first(), self.damage()) {
            (Some(first), _) if self.first_key() != Some(key) => {
                Err(first.damage(0, Fault::Signer))
            }
            (None, Some(damage)) if damage.fault == Fault::Unsupported => {
                Err(Damage { fault: Fault::Signer, ..damage.clone() })
            }
            _ => Ok(()),
        }
    }

    /// The proof that the signatures give of the first key, for verifying [`Self::credential`].
    ///
    /// That credential must be bound to the key, must have the audience of trails, whatever the
    /// policy's, and must have been valid `at` that time. Revocations count as of now.
    pub fn possession(&self, at: UnixTime) -> Option<Possession> {
        Some(Possession::of_trail_key(self.first_key()?, at))
    }

    /// The key of the first record.
    pub fn first_key(&self) -> Option<PublicKey> {
        self.signatures.first().map(|signature| signature.key)
    }

    /// The last credential by which the trail names its agent. It is not verified.
    pub fn credential(&self) -> Option<&str> {
        let starts_run = |step: &&Step| matches!(step.event, Some(Event::Open | Event::Resume));
        let mut markers = self.steps.iter().rev().filter(starts_run);
        markers.find_map(|step| step.details.get(OURS).get("credential").text())
    }

    /// The name of the file that this one goes on from, and the checkpoint of that file's end.
    pub fn previous_file(&self) -> Option<(&str, &str)> {
        let link = self.rollover("previous")?;
        Some((link.get("previous").text()?, link.get("checkpoint").text().unwrap_or_default()))
    }

    /// The name of the file in which it goes on.
    pub fn next_file(&self) -> Option<&str> {
        self.rollover("next")?.get("next").text()
    }

    fn rollover(&self, direction: &str) -> Option<&Json> {
        let anchors = self.steps.iter().filter(|step| step.kind == Kind::Anchor);
        let mut links = anchors.map(|step| step.details.get("gate").get("rollover"));
        links.find(|link| link.get(direction).text().is_some())
    }

    /// The first declaration, which governs the whole file.
    pub fn intent(&self) -> Option<Intent> {
        self.declarations().next().map(|(_, intent)| intent)
    }

    /// Whether the trail has only grown since `checkpoint`. The error says how it has not.
    pub fn extends(&self, checkpoint: &Checkpoint) -> Result<(), DocumentError> {
        checkpoint.check(self)
    }

    /// Every declaration, with the index of its step.
    pub fn declarations(&self) -> impl Iterator<Item = (usize, Intent)> {
        let steps =
            self.steps.iter().enumerate().filter(|(_, step)| step.kind == Kind::IntentDeclaration);
        steps
            .filter_map(|(index, step)| Some((index, Intent::of(step.details.get("intent_spec"))?)))
    }
}

/// UTF-8 is left to be checked line by line, since a write can stop within a character.
pub(super) fn as_utf8(file: &[u8]) -> Result<Cow<'_, [u8]>, DocumentError> {
    match file {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, b'{', ..] | [b'{', 0, b'"', ..] => {
            let text = decode_text(file).map_err(DocumentError::whole)?;
            Ok(text.into_owned().into_bytes().into())
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(rest.into()),
    }
}

/// The lines that are not blank, with their numbers.
pub(super) fn lines(file: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    let all = memchr::memchr_iter(b'\n', file).chain([file.len()]).map(move |end| {
        let line = &file[start..end];
        start = end + 1;
        line.trim_ascii()
    });
    (1..).zip(all).filter(|(_, line)| !line.is_empty())
}

/// A torn line is the start of a record and no more, or the zeros that a crash can leave of one.
fn split_torn(file: &[u8]) -> (&[u8], &[u8]) {
    let (whole, last) = file.split_at(memchr::memrchr(b'\n', file).map_or(0, |at| at + 1));
    let written = &last[..last.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1)];
    let is_start = written.iter().zip(br#"{"version":"#).all(|(one, other)| one == other);
    let stops_short = |json: &[u8]| {
        serde_json::from_slice::<serde::de::IgnoredAny>(json).is_err_and(|error| error.is_eof())
    };
    // After `-`, `1.` or `1e`, the parser blames the number and not the end.
    let is_cut = || stops_short(written) || stops_short(&[written, b"0"].concat());
    match is_start && (written.len() < last.len() || is_cut()) {
        true => (whole, last),
        false => (file, &[]),
    }
}

fn first_forged(signatures: &[Pending]) -> Option<usize> {
    let runs = signatures.chunk_by(|one, other| one.key == other.key);
    let mut valid = runs.flat_map(|run| {
        let signed = run.iter().map(|pending| Signed {
            key: 0,
            message: &pending.message,
            signature: &pending.signature,
        });
        BatchVerifier::new([run[0].key].into_iter()).verify(&Vec::from_iter(signed))
    });
    valid.position(|is_valid| !is_valid)
}
