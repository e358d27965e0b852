use super::Step;
use super::shapes::normalise_intent;
use crate::encoding::DocumentError;
use crate::encoding::Json;

/// What an agent declares that it will do, and with which tools, paths and hosts.
#[derive(Clone, Debug)]
pub struct Intent(pub(super) Json);

impl Intent {
    /// The largest declaration.
    pub(crate) const MAX_BYTES: usize = 1 << 20;

    /// Reads an IntentSpec: `goal`, and any of `allowed_tools`, `allowed_paths`, `allowed_network`,
    /// `allowed_entities` and `secret_access`.
    pub fn parse(file: &[u8]) -> Result<Self, DocumentError> {
        let mut json = Json::parse_file(file, Self::MAX_BYTES)?;
        normalise_intent(&mut json).map(|()| Self(json))
    }

    /// The task, in words.
    pub fn goal(&self) -> &str {
        self.0.get("goal").text().unwrap_or_default()
    }

    /// The scope that `step` delegates, if it is a delegation.
    pub fn delegated_by(step: &Step) -> Option<Self> {
        Self::of(step.details.get("delegation").get("scope"))
    }

    /// One member of the declaration, or null.
    pub fn member(&self, name: &str) -> &Json {
        self.0.get(name)
    }

    /// `spec` is in normal form, or null.
    pub(super) fn of(spec: &Json) -> Option<Self> {
        (*spec != Json::Null).then(|| Self(spec.clone()))
    }

    /// The strings of a member that is a list, such as `allowed_tools`.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        let items = if let Json::List(items) = self.0.get(name) { &items[..] } else { &[] };
        items.iter().filter_map(Json::text)
    }
}

impl PartialEq for Intent {
    fn eq(&self, other: &Self) -> bool {
        self.0.canonical() == other.0.canonical()
    }
}
