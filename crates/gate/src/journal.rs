//! The trail, with the intent's rules applied to each record before it is written.

use std::path::Path;
use std::sync::Arc;

use pinproof_core::keys::{PublicKey, Signer, SignerError};
use pinproof_core::trail::{Intent, Kind};
use pinproof_intent::{Evaluation, Monitor};
use pinproof_trail::{Options, Recorder};
use serde_json::{Value, json};

use crate::{Cause, Error, Refusal};

pub(crate) struct Journal {
    recorder: Recorder,
    monitor: Monitor,
}

/// A record that has been ruled on. It holds only while nothing else is written.
pub(crate) struct Draft {
    kind: Kind,
    payload: Value,
    answers: Option<usize>,
    pub evaluation: Evaluation,
}

struct SharedSigner(Arc<dyn Signer>);

impl Signer for SharedSigner {
    fn public_key(&self) -> PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}

impl Journal {
    pub fn open(
        path: &Path,
        signer: Arc<dyn Signer>,
        intent: Option<Intent>,
    ) -> Result<Self, Error> {
        let options = intent.into_iter().fold(Options::default(), Options::intent);
        let recorder = Recorder::open(path, SharedSigner(signer), options).map_err(Error::new)?;
        let monitor = Monitor::new(&pinproof_trail::read(path, None).map_err(Error::new)?);
        Ok(Self { recorder, monitor })
    }

    pub fn draft(
        &self,
        kind: Kind,
        payload: Value,
        answers: Option<usize>,
    ) -> Result<Draft, Refusal> {
        match self.monitor.evaluate(kind, &payload.to_string(), answers) {
            Ok(evaluation) => Ok(Draft { kind, payload, answers, evaluation }),
            Err(why) => Err(Cause::TooLarge.because(format_args!("it cannot be recorded: {why}"))),
        }
    }

    /// The record's index, once it is on the disk.
    pub fn commit(&mut self, draft: &Draft) -> Result<usize, Refusal> {
        let index = self.recorder.record(draft.kind, &draft.payload, draft.answers);
        let failed =
            |why| Cause::Unavailable.because(format_args!("the trail cannot be written: {why}"));
        index.map_err(failed).inspect(|_| self.monitor.advance(&draft.evaluation))
    }

    pub fn write(
        &mut self,
        kind: Kind,
        payload: Value,
        answers: Option<usize>,
    ) -> Result<usize, Refusal> {
        self.commit(&self.draft(kind, payload, answers)?)
    }

    /// A decision that is about no call.
    pub fn note(&mut self, note: &str) -> Result<(), Refusal> {
        self.write(Kind::Anchor, json!({"note": note}), None).map(drop)
    }

    pub fn close(&self) -> Result<(), Error> {
        self.recorder.close(None).map(drop).map_err(Error::new)
    }
}

impl Draft {
    /// Refuses what `verify-intent` would hold against the trail.
    pub fn check_intent(&self) -> Result<(), Refusal> {
        self.evaluation.violations().first().map_or(Ok(()), |violation| {
            let (rule, what, allowed) =
                (violation.check_id, &violation.evidence, &violation.expected);
            Err(Cause::Intent.because(format_args!("{rule}: {what} (allowed: {allowed})")))
        })
    }
}
