//! The Web Bot Auth key directory, and its keys' proofs that they belong in it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{IntoResponse, Response};
use pinproof_cli::files;
use pinproof_core::agent::Domain;
use pinproof_core::agent::wba::{DirectoryUrl, KeyDirectory, PublicKey, RequestSigner};
use pinproof_core::keys::PrivateKey;
use pinproof_io::now;

pub struct Directory {
    body: String,
    /// The Ed25519 keys. An RSA key is listed with no proof.
    signers: Vec<RequestSigner>,
    authorities: Vec<String>,
}

impl Directory {
    /// `None` if there are no keys.
    pub fn load(keys: &[PathBuf], entity: &Domain, others: &[String]) -> Result<Option<Self>> {
        let (mut listed, mut signers) = (Vec::new(), Vec::new());
        for path in keys {
            let file = files::read_key(path)?;
            listed.push(
                PublicKey::of_private(&file)
                    .with_context(|| format!("cannot use {}", path.display()))?,
            );
            signers.extend(
                PrivateKey::decode(&file)
                    .map(|key| RequestSigner::new(key, DirectoryUrl::of(entity))),
            );
        }
        let authorities = others
            .iter()
            .map(|authority| authority.trim_end_matches(":443").to_ascii_lowercase())
            .chain([entity.to_string()])
            .collect();
        let body = KeyDirectory::new(listed)?.to_json().to_string();
        Ok((!keys.is_empty()).then_some(Self { body, signers, authorities }))
    }

    /// A proof for any host that a client names would let that host claim these keys.
    pub fn response(&self, request: &HeaderMap) -> Result<Response> {
        let host = request
            .get(header::HOST)
            .and_then(|host| host.to_str().ok())
            .unwrap_or_default()
            .to_ascii_lowercase();
        let host = host.strip_suffix(":443").unwrap_or(&host);
        let signers =
            if self.authorities.iter().any(|own| own == host) { &self.signers[..] } else { &[] };
        let headers = [
            (header::CONTENT_TYPE, KeyDirectory::MEDIA_TYPE),
            (header::CACHE_CONTROL, "public, max-age=300"),
        ];
        let mut response = (headers, self.body.clone()).into_response();
        for (name, value) in RequestSigner::prove(signers, host, self.body.as_bytes(), now())? {
            response.headers_mut().insert(HeaderName::try_from(name)?, value.try_into()?);
        }
        Ok(response)
    }
}
