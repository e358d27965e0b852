//! A step of a trail, with what the rules find in its arguments.

use std::borrow::Cow;
use std::ops::Deref;

use pinproof_core::encoding::Json;
use pinproof_core::trail::{self, Kind, Trail};

use crate::rules::Call;

pub(crate) struct Step<'a> {
    record: Cow<'a, trail::Step>,
    /// For a `tool_start`, the call and the text of its arguments.
    call: Option<Box<(Call, String)>>,
}

impl<'a> Step<'a> {
    pub fn new(record: Cow<'a, trail::Step>) -> Self {
        let tool = record.details.get("tool_name").text().unwrap_or_default();
        let call =
            (record.kind == Kind::ToolStart).then(|| Call::read(tool, &record.content).into());
        Self { record, call }
    }

    pub fn all_of(trail: &'a Trail) -> impl Iterator<Item = Self> {
        trail.steps().iter().map(Cow::Borrowed).map(Self::new)
    }

    /// Its prompt, response, output or message; or the values, and then the names, of its arguments.
    pub fn text(&self) -> &str {
        match self.call.as_deref() {
            Some((_, arguments)) => arguments,
            None => self.content.text().unwrap_or_default(),
        }
    }

    pub fn call(&self) -> Option<&Call> {
        self.call.as_deref().map(|(call, _)| call)
    }

    pub fn is_blocked(&self) -> bool {
        self.call.is_some() && *self.details.get("blocked") == Json::Flag(true)
    }

    /// The call, unless it was stopped before it ran.
    pub fn action(&self) -> Option<&Call> {
        self.call().filter(|_| !self.is_blocked())
    }
}

impl Deref for Step<'_> {
    type Target = trail::Step;

    fn deref(&self) -> &trail::Step {
        &self.record
    }
}
