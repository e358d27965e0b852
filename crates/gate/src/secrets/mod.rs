//! Secrets, known by their values: so that none goes out in a call, and none is written down.

mod digests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinproof_intent::encodings::any_decoding;
use serde_json::{Value, json};
use zeroize::Zeroizing;

pub(crate) use self::digests::Digests;
use crate::scan::{self, REDACTED, Redactor, names_secret};
use crate::{Arguments, Error, Home, files, names};

/// The last word of a name whose value may look random, and is no secret.
const PLAIN_WORDS: [&str; 8] = ["id", "ids", "name", "hash", "sha", "folder", "project", "version"];
/// A long secret is also known by its pieces, so that it cannot leave in two halves.
const PIECE_BYTES: usize = 16;
const PIECE_STRIDE: usize = 4;
/// Of one result, so that it cannot push out all that was known.
const MAX_PIECES: usize = 8192;

#[derive(Clone)]
pub(crate) struct Secrets(Arc<Mutex<Inner>>);

struct Inner {
    digests: Digests,
    /// This gate's own secrets that are ordinary words. They are kept out of its records, and stop no call.
    words: Vec<Zeroizing<String>>,
}

impl Secrets {
    pub fn open(home: &Home) -> Result<Self, Error> {
        Ok(Self(Arc::new(Mutex::new(Inner { digests: Digests::open(home)?, words: Vec::new() }))))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Remembers those in the environment, on the server's command line, and in the `.env` files of `folders` and
    /// of the server's own.
    pub fn remember_surroundings(
        &self,
        command: &[OsString],
        folders: impl Iterator<Item = PathBuf>,
    ) -> Result<(), Error> {
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        let mut settings =
            Vec::from_iter(std::env::vars_os().map(|(name, value)| (text(&name), text(&value))));
        let words = Vec::from_iter(command.iter().map(text));
        for (before, word) in words.iter().zip(words.iter().skip(1)) {
            let option =
                if before.starts_with('-') && !word.starts_with('-') { before } else { "" };
            settings.push((option.into(), word.clone()));
            settings.extend(word.split_once('=').map(|(name, value)| (name.into(), value.into())));
        }
        let folders = folders.chain(
            pinproof_io::paths::scripts(command)
                .filter_map(|script| Some(Path::new(".").join(script.parent()?))),
        );
        let dotenvs = folders
            .flat_map(|folder| files::list(&folder).unwrap_or_default())
            .filter(|path| is_dotenv(path) && path.is_file());
        for file in dotenvs.filter_map(|path| files::read_text(&path).ok()) {
            let lines = file.lines().filter_map(|line| line.split_once('='));
            settings.extend(lines.map(|(name, value)| {
                (name.trim().into(), value.trim().trim_matches(['"', '\'']).into())
            }));
        }
        let mut values = Vec::new();
        for (name, mut value) in settings {
            // What follows a scheme such as `Bearer`.
            let last = value
                .rsplit(' ')
                .next()
                .filter(|_| name.to_lowercase().ends_with("authorization"))
                .unwrap_or(&value);
            let is_location = last.starts_with(['/', '.', '~']) || last.contains("://");
            values.extend((!is_location && is_secret(&name, last)).then(|| last.to_owned()));
            let inner = self.lock();
            let mut redactor = Redactor::of_secrets(&inner.digests).strict();
            redactor.redact(&mut value);
            values.append(&mut redactor.values);
        }
        self.lock().remember_own(values)
    }

    pub fn remember_named(&self, secret: &str) -> Result<(), Error> {
        self.lock().remember_own(vec![secret.into()])
    }

    /// Remembers the secrets in something that comes in and is passed on as it is.
    pub fn remember_in(&self, value: &Value) -> Result<(), Error> {
        let mut inner = self.lock();
        let mut redactor = Redactor::of_secrets(&inner.digests);
        redactor.redact_json(&mut value.clone());
        let values = redactor.values;
        inner.remember(&values)
    }

    /// Redacts the secrets in something that comes in, and remembers them. It gives the count of each kind.
    pub fn redact(&self, value: &mut Value) -> Result<BTreeMap<&'static str, usize>, Error> {
        let mut inner = self.lock();
        inner.digests.refresh()?;
        let mut redactor = Redactor::of_secrets(&inner.digests);
        redactor.redact_json(value);
        let (mut found, mut values) = (redactor.found().clone(), redactor.values);
        // The agent has not seen it, and a short one is as a rule a sample that it will want to write itself.
        values.retain(|value| value.len() >= PIECE_BYTES && has_mixed_characters(value));
        if !values.is_empty() {
            inner.remember(&values)?;
            // The same value can stand elsewhere with nothing to mark it.
            let mut again = Redactor::of_secrets(&inner.digests);
            again.redact_json(value);
            again.found().iter().for_each(|(kind, count)| *found.entry(kind).or_default() += count);
        }
        Ok(found)
    }

    /// Whether `value` holds a secret that any gate of the home has seen: as it is, encoded, escaped or spaced out.
    pub fn is_known_in(&self, value: &Value) -> Result<bool, Error> {
        let mut inner = self.lock();
        inner.digests.refresh().map(|()| inner.is_known_in(&all_text(value)))
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut value = text.into();
        self.scrub_json(&mut value);
        value.as_str().unwrap_or_default().into()
    }

    /// Puts a mark in place of all that is, or is likely to be, a secret.
    pub fn scrub_json(&self, value: &mut Value) {
        let inner = self.lock();
        Redactor::of_secrets(&inner.digests).strict().redact_json(value);
        for_each_string(value, &mut |text| {
            for word in
                inner.words.iter().filter(|word| text.contains(word.as_str())).collect::<Vec<_>>()
            {
                *text = text.replace(word.as_str(), &format!("{REDACTED}password]"));
            }
        });
    }

    /// As [`Self::scrub_json`], for what an agent wrote, and may have disguised.
    pub fn scrub_outgoing(&self, value: &mut Value) {
        self.scrub_json(value);
        let inner = self.lock();
        for_each_string(value, &mut |text| {
            if inner.is_known_in(text) {
                *text = format!("{REDACTED}secret]");
            }
        });
    }

    /// Arguments that a person can be shown, and a keyed hash of the real ones if those differ.
    pub fn scrub_arguments(&self, arguments: &Arguments) -> (Arguments, Option<String>) {
        let (mut real, mut shown) = (json!(arguments), json!(arguments));
        self.scrub_outgoing(&mut shown);
        real.sort_all_objects();
        let hash = (shown != real)
            .then(|| hex::encode(self.lock().digests.digest(real.to_string().as_bytes())));
        (serde_json::from_value(shown).unwrap_or_default(), hash)
    }
}

impl Inner {
    fn is_known_in(&self, text: &str) -> bool {
        let squeezed = String::from_iter(text.split_whitespace());
        let readings =
            [text.into(), squeezed.chars().rev().collect(), squeezed, scan::unescape(text).into()];
        let holds = |text: &String| {
            any_decoding(text, &mut |reading| !self.digests.find_in(reading).is_empty())
        };
        BTreeSet::from(readings).iter().any(holds)
    }

    fn remember_own(&mut self, values: Vec<String>) -> Result<(), Error> {
        self.remember(&values)?;
        let is_word = |value: &String| {
            value.len() >= 4
                && !is_distinctive(value)
                && !["true", "false", "none", "null"].contains(&&*value.to_lowercase())
        };
        self.words.extend(values.into_iter().filter(is_word).map(Zeroizing::new));
        Ok(())
    }

    fn remember(&mut self, values: &[String]) -> Result<(), Error> {
        let distinctive = values.iter().filter(|value| is_distinctive(value));
        self.digests.add(distinctive.flat_map(|value| pieces(value)).take(MAX_PIECES))
    }
}

/// The parts of a secret by which it is known. What it shares with others of its kind is left out.
fn pieces(secret: &str) -> Vec<&[u8]> {
    if secret.starts_with("-----BEGIN") {
        let lines = secret
            .split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c))
            .map(str::as_bytes);
        // Both ends, since the first character can be the `n` of an escaped line feed.
        return lines
            .filter(|line| line.len() >= 48)
            .flat_map(|line| [line, &line[line.len() - 40..]])
            .collect();
    }
    let is_jwt = secret.starts_with("eyJ") && !secret.ends_with('.');
    let secret = secret.rsplit('.').next().filter(|_| is_jwt).unwrap_or(secret).as_bytes();
    // A piece of a phrase, or one that repeats itself, would turn up in ordinary text.
    let is_varied = |piece: &&[u8]| {
        BTreeSet::from_iter(*piece).len() >= 8
            && str::from_utf8(piece).is_ok_and(has_mixed_characters)
    };
    let windows = secret.windows(PIECE_BYTES);
    windows
        .clone()
        .step_by(PIECE_STRIDE)
        .chain(windows.last())
        .filter(is_varied)
        .chain([secret])
        .collect()
}

/// Whether a text that holds `value` can be taken to hold the secret. A password such as `postgres` cannot.
fn is_distinctive(value: &str) -> bool {
    value.len() >= 20 || (value.len() >= digests::MIN_LENGTH && has_mixed_characters(value))
}

fn has_mixed_characters(value: &str) -> bool {
    let capitals = value.chars().skip(1).filter(char::is_ascii_uppercase).count();
    let has_letter = value.contains(char::is_alphabetic);
    (has_letter && value.contains(|c: char| c.is_ascii_digit() || "!@#$%^&*+=?".contains(c)))
        || (capitals >= 4 && value.contains(char::is_lowercase))
        || (!has_letter && value.len() >= 12)
}

/// Such as a key in a variable whose name says nothing.
fn looks_random(value: &str) -> bool {
    let count = |test: fn(&u8) -> bool| value.bytes().filter(test).count();
    let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase].map(count);
    value.len() >= 24
        && classes.iter().all(|&count| count >= 3)
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Whether a variable or an option holds a secret.
fn is_secret(name: &str, value: &str) -> bool {
    let words = names::snake_case(name);
    let last = words.rsplit('_').next().unwrap_or_default();
    // A short one is as often the key of a cache, or the name of a method.
    let may_be_secret = ["key", "auth", "credentials"].contains(&last)
        || words.starts_with("toolclad_secret_")
        || words.ends_with("key_base");
    let is_named = names_secret(name) || (may_be_secret && value.len() >= PIECE_BYTES);
    let is_variable = name.starts_with(char::is_alphabetic) && !PLAIN_WORDS.contains(&last);
    (is_named || (is_variable && looks_random(value))) && name != "PWD" && !words.contains("public")
}

/// Every name and value, a line each. A file in base64 is among them, whatever its type is said to be.
pub(crate) fn all_text(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(all_text).collect(),
        Value::Object(members) => members
            .values()
            .map(all_text)
            .chain(members.keys().map(|name| format!("{name}\n")))
            .collect(),
        other => format!("{other}\n"),
    }
}

fn for_each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_string(item, change)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| for_each_string(member, change))
        }
        _ => {}
    }
}

/// `.env` or `.env.local`, and not a sample of one.
pub(crate) fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name == ".env"
        || (name.starts_with(".env.")
            && !["example", "sample", "template", "dist"]
                .iter()
                .any(|ending| name.ends_with(ending)))
}
