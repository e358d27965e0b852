//! RFC 3161 timestamps: an authority's signed word that a hash existed by some time.
//!
//! [`fetch`] asks for a [`Token`], and [`Token::parse`] reads one that was stored. Anybody can make a token,
//! so it proves nothing until [`Token::verify`] has traced it to a trusted certificate and given a [`Timestamp`].

mod asn1;
mod client;
mod rejection;
mod signature;
mod token;
mod trust;

pub use client::{AuthorityUrl, FetchError, UrlError, fetch};
pub use rejection::Rejection;
pub use token::{Imprint, Timestamp, Token};
pub use trust::Authorities;
