//! What the adapters for network stores share. Applications need none of it.
//!
//! Everything here needs a Tokio runtime.

mod address;
mod http;
mod legacy;
mod paging;
mod retry;
pub(crate) mod seal;
mod tls;

pub use address::Address;
pub use http::{Http, parse};
pub use paging::PageSize;
pub use retry::{Failure, batches, prefetch, retry};
pub use tls::{CertificateCheck, TlsVerifier};

use std::time::Duration;

/// The longest wait for a connection.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest wait for one answer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The largest answer that is read.
pub const MAX_RESPONSE_BYTES: usize = 256 << 20;
