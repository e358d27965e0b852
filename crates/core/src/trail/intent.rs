use super::shapes::normalise_intent;
use crate::encoding::DocumentError;
use crate::encoding::exact::Json;

/// What an agent declares that it will do, and with which tools, paths and hosts.
#[derive(Clone, Debug)]
pub struct Intent(pub(super) Json);

impl Intent {
    /// The largest declaration.
    pub const MAX_BYTES: usize = 1 << 20;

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

    /// `spec` is in normal form, or null.
    pub(super) fn of(spec: &Json) -> Option<Self> {
        (*spec != Json::Null).then(|| Self(spec.clone()))
    }

    pub(super) fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        let items = if let Json::List(items) = self.0.get(name) { &items[..] } else { &[] };
        items.iter().filter_map(Json::text)
    }
}

impl PartialEq for Intent {
    fn eq(&self, other: &Self) -> bool {
        self.0.canonical() == other.0.canonical()
    }
}
