//! Gets an issuer's keys: from a file, from a URL, or by OpenID Connect discovery.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pinproof_cli::files;
use pinproof_core::encoding::decode_text;
use pinproof_io::tls::{self, rustls::ClientConfig};
use reqwest::{StatusCode, redirect};
use serde_json::Value;
use url::Url;

use super::config::IssuerConfig;
use super::subject::KeySet;

/// For discovery and the keys together.
const TIMEOUT: Duration = Duration::from_secs(4);

/// Finds what is wrong with `issuer` without the network.
pub fn check(issuer: &IssuerConfig) -> Result<()> {
    if let Some(path) = &issuer.jwks_file {
        ensure!(
            issuer.jwks_url.is_none() && issuer.ca_file.is_none() && issuer.token_file.is_none(),
            "with jwks_file nothing is fetched, so leave out jwks_url, ca_file and token_file"
        );
        return read(path).map(drop);
    }
    configured_url(issuer)?;
    bearer_token(issuer)?;
    issuer.ca_file.as_ref().map_or(Ok(()), |_| tls_config(issuer).map(drop))
}

pub fn read(path: &Path) -> Result<KeySet> {
    let keys = KeySet::parse(&files::read(path, KeySet::MAX_BYTES)?);
    keys.with_context(|| format!("cannot use {}", path.display()))
}

pub async fn download(issuer: &IssuerConfig) -> Result<KeySet> {
    let work = async {
        let mut url = configured_url(issuer)?;
        if issuer.jwks_url.is_none() {
            url = discover(issuer, &url).await?;
        }
        KeySet::parse(&get(issuer, &url).await?).with_context(|| format!("cannot use {url}"))
    };
    tokio::time::timeout(TIMEOUT, work).await.context("the issuer did not answer in time")?
}

/// The first URL to fetch: that of the keys, or else that of the issuer's metadata.
fn configured_url(issuer: &IssuerConfig) -> Result<Url> {
    let metadata = format!("{}/.well-known/openid-configuration", issuer.url.trim_end_matches('/'));
    let url = Url::parse(issuer.jwks_url.as_ref().unwrap_or(&metadata))?;
    ensure!(
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)),
        "keys are fetched over https, or over http from this machine"
    );
    ensure!(url.username().is_empty() && url.password().is_none(), "its URL cannot hold a user");
    Ok(url)
}

async fn discover(issuer: &IssuerConfig, url: &Url) -> Result<Url> {
    let metadata: Value = serde_json::from_slice(&get(issuer, url).await?)
        .with_context(|| format!("{url} is not JSON"))?;
    // OpenID Connect Discovery §4.3.
    ensure!(metadata["issuer"].as_str() == Some(&*issuer.url), "{url} names another issuer");
    let keys = metadata["jwks_uri"].as_str().and_then(|keys| Url::parse(keys).ok());
    let keys = keys.filter(|keys| keys.scheme() == "https" || keys.origin() == url.origin());
    keys.with_context(|| format!("{url} has no jwks_uri that is https"))
}

async fn get(issuer: &IssuerConfig, url: &Url) -> Result<Vec<u8>> {
    // Fetches are minutes apart, and a new client reads a renewed CA file.
    let builder = reqwest::Client::builder()
        .user_agent(concat!("pinproof/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .tls_backend_preconfigured(tls_config(issuer)?);
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    let mut request = builder.build()?.get(url.clone());
    // Our token goes to the host that the operator named, and to none that a document names.
    if url.origin() == configured_url(issuer)?.origin()
        && let Some(token) = bearer_token(issuer)?
    {
        request = request.bearer_auth(token);
    }
    let mut response = request.send().await?;
    ensure!(response.status() == StatusCode::OK, "{url} has the status {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        ensure!(body.len() + chunk.len() <= KeySet::MAX_BYTES, "{url} is over 1 MiB");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(pinproof_io::is_loopback)
}

fn tls_config(issuer: &IssuerConfig) -> Result<ClientConfig> {
    let roots = match &issuer.ca_file {
        Some(path) => tls::certificates(&files::read_pem(path)?)
            .with_context(|| format!("{} holds no PEM certificate", path.display()))?,
        None => Vec::new(),
    };
    Ok(tls::client(roots)?)
}

fn bearer_token(issuer: &IssuerConfig) -> Result<Option<String>> {
    let Some(path) = &issuer.token_file else { return Ok(None) };
    let file = files::read_key(path)?;
    let text = decode_text(&file)?;
    Ok(Some(text.trim().into()))
}
