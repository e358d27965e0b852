use pinproof_core::UnixTime;
use pinproof_core::encoding::Printable;

use crate::Token;

/// Why a token is refused. The message is safe to show in a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Rejection {
    #[error("it is over the limit of {} bytes", Token::MAX_BYTES)]
    TooLarge,
    #[error("it is not an RFC 3161 response: {0}")]
    Malformed(String),
    #[error("the authority refused the request with status {status}{}", quote(.reasons))]
    NotGranted { status: u8, reasons: Vec<String> },
    #[error("it uses {0}, which is not supported")]
    Unsupported(String),
    #[error("it does not hold the certificate that its signed attributes name")]
    NoSigner,
    #[error("its content is not what was signed")]
    ContentChanged,
    #[error("its signature is not valid")]
    Signature,
    #[error(
        "its certificate is not for timestamping: that needs timeStamping as the only extended key usage, \
        marked critical, and a key that may sign"
    )]
    KeyUsage,
    #[error("its time is {time}, and its certificate is valid only from {from} to {until}")]
    Validity { time: UnixTime, from: UnixTime, until: UnixTime },
    #[error("it is signed by {}, which is not trusted: {why}", Printable::quoted(.signer).cut(200))]
    Untrusted { signer: String, why: String },
    #[error("it is for another hash than the one that was sent")]
    OtherImprint,
    #[error("it does not repeat the nonce that was sent, so it may be an old answer")]
    OtherNonce,
}

fn quote(reasons: &[String]) -> String {
    match reasons {
        [] => String::new(),
        _ => format!(": {}", Printable::new(&reasons.join("; ")).cut(300)),
    }
}

impl From<x509_cert::der::Error> for Rejection {
    fn from(error: x509_cert::der::Error) -> Self {
        // Its position is within one part of the response, and would mislead.
        Self::Malformed(error.kind().to_string())
    }
}
