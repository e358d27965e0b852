//! The PKCS#11 URIs of RFC 7512.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use crate::Problem;
use crate::passphrase;

/// The attributes that choose the token and the key. They hold no secret.
const SELECTORS: [&str; 8] =
    ["token", "manufacturer", "model", "serial", "slot-id", "object", "id", "type"];
const SETTINGS: [&str; 3] = ["module-path", "pin-source", "pin-value"];
const MODULE_VARIABLE: &str = "PINPROOF_PKCS11_MODULE";

#[derive(Clone)]
pub struct Uri {
    attributes: BTreeMap<&'static str, Zeroizing<Vec<u8>>>,
    /// The selectors, as they were written.
    shown: String,
}

impl Uri {
    /// Reads what follows `pkcs11:`. No error quotes it, since any part may be a piece of a PIN.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        let (mut attributes, mut shown) = (BTreeMap::new(), Vec::new());
        let parts = path.split(';').chain(query.split('&')).filter(|part| !part.is_empty());
        for (number, part) in (1..).zip(parts) {
            let known = part.split_once('=').and_then(|(name, value)| {
                Some((SELECTORS.into_iter().chain(SETTINGS).find(|known| *known == name)?, value))
            });
            // Passing over one that is not known could choose another key than was meant.
            let Some((name, value)) = known else {
                let names = [&SELECTORS[..], &SETTINGS].concat().join(", ");
                return Err(Problem::setting(format!(
                    "attribute {number} of the PKCS#11 URI is not NAME=VALUE with one of {names}"
                )));
            };
            if name != "pin-value" && value.contains("pin-value") {
                return Err(Problem::setting(
                    "the PKCS#11 URI has ; between the attributes before its ?, and & between those after",
                ));
            }
            let decoded = Zeroizing::new(percent_decode_str(value).collect());
            if attributes.insert(name, decoded).is_some() {
                return Err(Problem::setting(format!("the PKCS#11 URI repeats {name}")));
            }
            shown.extend(SELECTORS.contains(&name).then_some(part));
        }
        let uri = Self { attributes, shown: shown.join(";") };
        if !(uri.allows("type", "private")) {
            return Err(Problem::setting("the PKCS#11 URI must have type=private, or no type"));
        }
        Ok(uri)
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.attributes.get(name).map(|value| &value[..])
    }

    /// Whether the attribute `name` is absent, or is `value`.
    pub fn allows(&self, name: &str, value: &str) -> bool {
        self.get(name).is_none_or(|wanted| wanted == value.as_bytes())
    }

    pub fn label(&self) -> Option<String> {
        self.text("object").ok()?.map(String::from)
    }

    pub fn module(&self) -> Result<PathBuf, Problem> {
        let given = self.text("module-path")?.map(PathBuf::from);
        given.or_else(|| env::var_os(MODULE_VARIABLE).map(PathBuf::from)).ok_or_else(|| {
            Problem::setting({
                format!("name the token's library with ?module-path=FILE, or in {MODULE_VARIABLE}")
            })
        })
    }

    /// The PIN, if the URI has it or says where it is.
    pub fn pin(&self) -> Result<Option<Zeroizing<String>>, Problem> {
        match (self.text("pin-value")?, self.text("pin-source")?) {
            (Some(_), Some(_)) => Err(Problem::setting("it has both pin-value and pin-source")),
            (_, Some(source)) => {
                let path = source.strip_prefix("file://").or(source.strip_prefix("file:"));
                passphrase::first_line(Path::new(path.unwrap_or(source)), "pin-source").map(Some)
            }
            (value, None) => Ok(value.map(|pin| Zeroizing::new(pin.into()))),
        }
    }

    fn text(&self, name: &str) -> Result<Option<&str>, Problem> {
        let text = self.get(name).map(str::from_utf8).transpose();
        text.ok().ok_or_else(|| Problem::setting(format!("its {name} is not UTF-8")))
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pkcs11:{}", self.shown)
    }
}
