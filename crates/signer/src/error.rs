use std::io;

use pinproof_core::{agent, keys};

/// Why a key cannot be used. It never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {name} as a private key: {problem}")]
#[non_exhaustive]
pub struct Error {
    /// Where the key is, without any PIN or argument.
    pub name: String,
    /// What is wrong.
    pub problem: Problem,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The URI, a variable or another setting is malformed or missing.
    #[error("{0}")]
    Setting(String),
    /// A file cannot be read.
    #[error("cannot read {0}: {1}")]
    Read(String, io::Error),
    /// What was read is not a usable key of the kind that was asked for.
    #[error("{0}")]
    InvalidKey(String),
    /// No passphrase, PIN or token was given, and there is no terminal to ask at.
    #[error("it needs a {noun}; set {variable} or {variable}_FILE")]
    #[allow(missing_docs, reason = "the message shows both")]
    SecretNeeded { noun: &'static str, variable: &'static str },
    /// The file does not decrypt.
    #[error("the passphrase is wrong, or the file is damaged")]
    WrongPassphrase,
    /// The token refused the PIN. A few of these lock it.
    #[error("the PIN is wrong")]
    WrongPin,
    /// The token or its library failed, or does not have exactly one such key.
    #[error("{0}")]
    Token(String),
    /// Vault cannot be reached, or refused.
    #[error("{0}")]
    Vault(String),
    /// The signer command failed, or did not keep to its limits.
    #[error("{0}")]
    Command(String),
    /// What holds the key signed with another one, or signed something else.
    #[error("the signature does not fit the public key that the signer gave")]
    WrongSignature,
}

impl Problem {
    pub(crate) fn setting(why: impl ToString) -> Self {
        Self::Setting(why.to_string())
    }

    pub(crate) fn invalid_key(why: impl ToString) -> Self {
        Self::InvalidKey(why.to_string())
    }

    pub(crate) fn token(why: impl ToString) -> Self {
        Self::Token(why.to_string())
    }

    pub(crate) fn vault(why: impl ToString) -> Self {
        Self::Vault(why.to_string())
    }

    pub(crate) fn command(why: impl ToString) -> Self {
        Self::Command(why.to_string())
    }
}

impl From<keys::KeyError> for Problem {
    fn from(error: keys::KeyError) -> Self {
        Self::invalid_key(error)
    }
}

impl From<agent::KeyError> for Problem {
    fn from(error: agent::KeyError) -> Self {
        Self::invalid_key(error)
    }
}

impl From<cryptoki::error::Error> for Problem {
    fn from(error: cryptoki::error::Error) -> Self {
        Self::token(error)
    }
}
