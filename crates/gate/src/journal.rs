//! The trail, with the intent's rules applied to each record before it is written.

use std::path::Path;

use pinproof_core::trail::Kind;
use pinproof_intent::{Evaluation, Monitor};
use serde_json::{Value, json};

use crate::secrets::Secrets;
use crate::trails::{Files, OpenFile};
use crate::{Cause, Error, Refusal};

/// The members of a record that hold what an agent wrote, and those that can hold a server's or a person's words.
const ARGUMENTS: [&str; 2] = ["/tool_args", "/gate/proposed"];
const TEXTS: [&str; 6] =
    ["/tool_output", "/prompt", "/note", "/blocked_reason", "/gate/message", "/gate/reason"];

/// A step is numbered from the start of the file that the gate opened, also once the trail has rolled over.
pub(crate) struct Journal {
    files: Files,
    file: OpenFile,
    monitor: Monitor,
    secrets: Secrets,
    steps: usize,
    /// The first step that this gate wrote to the current file, and its index there.
    origin: Option<(usize, usize)>,
    /// The record of the server's limits, with which each file starts.
    limits: Option<Value>,
}

/// A record that has been ruled on. It holds only while nothing else is written.
pub(crate) struct Draft {
    kind: Kind,
    payload: Value,
    answers: Option<usize>,
    pub evaluation: Evaluation,
}

impl Journal {
    pub fn open(files: Files, secrets: Secrets) -> Result<Self, Error> {
        let file = files.open()?;
        let trail = pinproof_trail::read(&file.path, None).map_err(Error::new)?;
        let (monitor, steps) = (Monitor::new(&trail), trail.length());
        Ok(Self { files, file, monitor, secrets, steps, origin: None, limits: None })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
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

    /// The step's number, once its record is on the disk.
    pub fn commit(&mut self, draft: &Draft) -> Result<usize, Refusal> {
        let failed =
            |why| Cause::Unavailable.because(format_args!("the trail cannot be written: {why}"));
        let index =
            self.roll_over().and_then(|()| self.record(draft.kind, &draft.payload, draft.answers));
        let (index, step) = (index.map_err(failed)?, self.steps);
        self.origin.get_or_insert((step, index));
        self.monitor.advance(&draft.evaluation);
        self.steps += 1;
        Ok(step)
    }

    /// The rules have seen the payload as it is, and the file gets it with no secret.
    fn record(&self, kind: Kind, payload: &Value, answers: Option<usize>) -> Result<usize, Error> {
        let mut payload = payload.clone();
        for pointer in ARGUMENTS {
            payload
                .pointer_mut(pointer)
                .into_iter()
                .for_each(|arguments| self.secrets.scrub_outgoing(arguments));
        }
        for pointer in TEXTS {
            payload.pointer_mut(pointer).into_iter().for_each(|text| self.secrets.scrub_json(text));
        }
        let in_this_file = |step: usize| {
            self.origin.and_then(|(first, index)| Some(step.checked_sub(first)? + index))
        };
        self.file
            .recorder
            .record(kind, &payload, answers.and_then(in_this_file))
            .map_err(Error::new)
    }

    fn roll_over(&mut self) -> Result<(), Error> {
        if self.files.is_full(&self.file)? {
            (self.file, self.origin) = (self.files.roll_over(&self.file)?, None);
            self.limits
                .iter()
                .try_for_each(|limits| self.record(Kind::Anchor, limits, None).map(drop))?;
        }
        Ok(())
    }

    pub fn declare_limits(&mut self, payload: Value) -> Result<(), Refusal> {
        self.write(Kind::Anchor, payload.clone(), None).map(|_| self.limits = Some(payload))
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
        self.file.recorder.close(None).map(drop).map_err(Error::new)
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
