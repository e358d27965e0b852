//! A collection's settings, in one file for the program and the packages.

use std::path::Path;

use pinproof_core::encoding::decode_text;
use serde_json::{Map, Value};

use crate::Error;

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    /// A path from the folder of the settings, unless it is a URI or says where else a key is.
    Path,
    Names,
    Switch,
}

/// Each is named for the program's flag. None relaxes a check of the pins: that is for each run to ask.
const SETTINGS: [(&str, Kind); 20] = [
    ("location", Kind::Path),
    ("table", Kind::Text),
    ("layout", Kind::Text),
    ("id_column", Kind::Text),
    ("vector_column", Kind::Text),
    ("source_column", Kind::Text),
    ("pin_column", Kind::Text),
    ("no_source", Kind::Switch),
    ("model", Kind::Text),
    ("collection_id", Kind::Text),
    ("tenant_id", Kind::Text),
    ("tenant_column", Kind::Text),
    ("cover", Kind::Names),
    ("exclude", Kind::Names),
    ("keyring", Kind::Path),
    ("public_key", Kind::Path),
    ("private_key", Kind::Path),
    ("key_id", Kind::Text),
    ("seal", Kind::Path),
    ("seal_key", Kind::Path),
];

/// The settings in the TOML file at `path`, by name. Each is a string, a list of strings or a boolean.
pub fn read_settings(path: &Path) -> Result<Map<String, Value>, Error> {
    let invalid = |why: String| Error::invalid_setting(format!("{}: {why}", path.display()));
    let bytes = pinproof_io::fs::read(path, MAX_BYTES);
    let bytes = bytes.map_err(|cause| Error::File { path: path.into(), cause })?;
    let text = decode_text(&bytes).map_err(|error| invalid(error.to_string()))?;
    // The parser's own message quotes the line, which may hold a password.
    let mut given: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count()) + 1;
        invalid(format!("line {line}: {}", error.message()))
    })?;
    let mut settings = Map::new();
    for (name, kind) in SETTINGS {
        let Some(value) = given.remove(name) else { continue };
        let value =
            convert(kind, value, path).map_err(|what| invalid(format!("{name} must be {what}")))?;
        settings.insert(name.into(), value);
    }
    match given.keys().next() {
        Some(name) => {
            let known = SETTINGS.map(|(name, _)| name).join(", ");
            Err(invalid(format!("there is no setting {name:?}; the settings are: {known}")))
        }
        None => Ok(settings),
    }
}

/// In any case, as `pinproof_signer::KeySource` reads it.
fn has_scheme(text: &str, scheme: &str) -> bool {
    text.split_once(':').is_some_and(|(prefix, _)| prefix.eq_ignore_ascii_case(scheme))
}

/// The error says what `value` must be.
fn convert(kind: Kind, value: toml::Value, file: &Path) -> Result<Value, &'static str> {
    let is_file = |text: &str| {
        !text.contains("://") && !["env", "pkcs11", "vault"].iter().any(|key| has_scheme(text, key))
    };
    match (kind, value) {
        // Settings are passed around with a collection, and nobody expects them to run a program.
        (Kind::Path, toml::Value::String(text)) if has_scheme(&text, "command") => {
            Err("other than a command, which only a flag or your own code may name")
        }
        (Kind::Path, toml::Value::String(text)) if is_file(&text) => {
            Ok(file.with_file_name("").join(text).to_string_lossy().into())
        }
        (Kind::Text | Kind::Path, toml::Value::String(text)) => Ok(text.into()),
        (Kind::Text | Kind::Path, _) => Err("a string"),
        (Kind::Names, value) => {
            value.try_into::<Vec<String>>().map(Value::from).map_err(|_| "a list of strings")
        }
        (Kind::Switch, value) => value.as_bool().map(Value::from).ok_or("true or false"),
    }
}
