//! A seal's files on a web server, or behind an object store's HTTPS address.

use std::io::{self, Write};
use std::thread;

use pinproof_io::is_loopback;
use reqwest::header::CACHE_CONTROL;
use reqwest::{Client, StatusCode, Url, redirect};
use rustls::ClientConfig;

use super::{CONNECT_TIMEOUT, CertificateCheck, Failure, REQUEST_TIMEOUT, TlsVerifier};
use crate::{Error, Fetch, Sealed};

struct Web {
    url: Url,
    tls: ClientConfig,
}

/// The seal at `url`. Its query, which may hold a token, goes with every request and into no message.
pub(crate) fn open(url: &str) -> Result<Sealed, Error> {
    let url = Url::parse(url)
        .map_err(|why| Error::invalid_setting(format!("the seal's URL is malformed: {why}")))?;
    let check = match url.scheme() {
        "https" => CertificateCheck::Full,
        _ if url.host_str().is_some_and(is_loopback) => CertificateCheck::Unchecked,
        _ => return Err(Error::invalid_setting("a seal on another machine needs https")),
    };
    let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
    Sealed::fetched(name, Web { url, tls: TlsVerifier::new(None, check)?.client(None)? })
}

impl Web {
    async fn get(&self, suffix: &str, out: &mut dyn Write) -> io::Result<bool> {
        let failed = |error: reqwest::Error| {
            io::Error::other(
                match Failure::of_transport("the request failed", &error.without_url()) {
                    Failure::Permanent(why) | Failure::Transient(why) => why,
                    other => format!("{other:?}"),
                },
            )
        };
        let mut url = self.url.clone();
        url.set_path(&format!("{}{suffix}", self.url.path()));
        let mut client = Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(REQUEST_TIMEOUT);
        if url.host_str().is_some_and(is_loopback) {
            client = client.no_proxy();
        }
        let request = client.build().map_err(failed)?.get(url).header(CACHE_CONTROL, "no-cache");
        let mut response = request.send().await.map_err(failed)?;
        match response.status() {
            StatusCode::OK => {}
            // S3 says that an absent object is forbidden, to anyone who may not list the bucket.
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => return Ok(false),
            status => return Err(io::Error::other(format!("the server answered {status}"))),
        }
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            out.write_all(&chunk)?;
        }
        Ok(true)
    }
}

impl Fetch for Web {
    /// On a thread and a runtime of its own, since the caller may be within another, or may have forked.
    fn fetch(&self, suffix: &str, out: &mut (dyn Write + Send)) -> io::Result<bool> {
        let get = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(self.get(suffix, out))
        };
        let outcome = thread::scope(|scope| scope.spawn(get).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
