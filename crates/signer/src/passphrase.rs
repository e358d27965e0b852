//! The passphrase of a key, or the PIN of a token. Neither is ever a flag, which others could see.

use std::env;
use std::fmt::Display;
use std::io::{IsTerminal, stderr};
use std::path::Path;

use pinproof_core::encoding::{Printable, decode_text};
use zeroize::Zeroizing;

use crate::Problem;

const MAX_BYTES: usize = 4096;

pub struct SecretPrompt {
    noun: &'static str,
    variable: &'static str,
}

pub const PASSPHRASE: SecretPrompt =
    SecretPrompt { noun: "passphrase", variable: "PINPROOF_PASSPHRASE" };
pub const PIN: SecretPrompt = SecretPrompt { noun: "PIN", variable: "PINPROOF_PIN" };

impl SecretPrompt {
    /// From the variable, from the file that `VARIABLE_FILE` names, or from the person at the terminal.
    pub fn obtain(&self, subject: &dyn Display) -> Result<Zeroizing<String>, Problem> {
        let Self { noun, variable } = self;
        let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        match (set(variable), set(&format!("{variable}_FILE"))) {
            (Some(_), Some(_)) => {
                Err(Problem::setting(format!("both {variable} and {variable}_FILE are set")))
            }
            (Some(value), None) => value
                .into_string()
                .map(Into::into)
                .map_err(|_| Problem::setting(format!("{variable} is not UTF-8"))),
            (None, Some(path)) => first_line(path.as_ref(), &format!("{variable}_FILE")),
            (None, None) if stderr().is_terminal() => {
                let prompt = format!("The {noun} for {}: ", Printable::new(&subject.to_string()));
                let typed = rpassword::prompt_password(prompt);
                typed.map(Into::into).map_err(|error| {
                    Problem::setting(format!("cannot ask for the {noun}: {error}"))
                })
            }
            (None, None) => Err(Problem::SecretNeeded { noun, variable }),
        }
    }
}

/// The first line of a file, as any editor saves it. Errors name the `setting` and not the path,
/// which may be the secret itself, put in the wrong place.
pub fn first_line(path: &Path, setting: &str) -> Result<Zeroizing<String>, Problem> {
    let bytes = pinproof_io::fs::read_secret(path, MAX_BYTES)
        .map_err(|error| Problem::Read(format!("the file of {setting}"), error))?;
    if bytes.len() > MAX_BYTES {
        return Err(Problem::setting(format!("the file of {setting} is over {MAX_BYTES} bytes")));
    }
    let text = decode_text(&bytes)
        .map_err(|error| Problem::setting(format!("cannot use the file of {setting}: {error}")))?;
    let text = Zeroizing::new(text.into_owned());
    let line = text.split(['\r', '\n']).find(|line| !line.is_empty());
    Ok(Zeroizing::new(
        line.ok_or_else(|| Problem::setting(format!("the file of {setting} is empty")))?.into(),
    ))
}
