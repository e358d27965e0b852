//! Web Bot Auth (AgentPin 0.4 §18): a request is signed as in RFC 9421, by a key in a published directory.
//!
//! A credential that names such a key in `cnf.jkt` is of no use to whoever lacks the key.

mod base;
mod body;
mod directory;
mod key;
mod request;
mod rsa;
mod sign;
mod signature_agent;
mod verify;

pub use directory::{DirectoryUrl, KeyDirectory};
pub use key::PublicKey;
pub use request::HttpRequest;
pub use sign::{Coverage, RequestSigner, SignError};
pub use verify::{Fault, Rules, Signature, SignedRequest};

const REQUEST_TAG: &str = "web-bot-auth";
const DIRECTORY_TAG: &str = "http-message-signatures-directory";
