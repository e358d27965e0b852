//! A seal's files in object storage, read with the client and the credentials that tables are.

use std::io::{self, Write};
use std::thread;

use futures::TryStreamExt;
use lance::io::ObjectStore;
use pinproof_store::{Error, Fetch, Sealed};

use crate::store::check_scheme;

/// The seal at a URI such as `s3://bucket/docs.seal`, which is [fetched](Sealed::fetched). This blocks.
pub fn open_seal(uri: &str) -> Result<Sealed, Error> {
    uri.split_once("://").map_or(Ok(()), |(scheme, _)| check_scheme(scheme))?;
    Sealed::fetched(uri, Objects(uri.into()))
}

struct Objects(String);

impl Objects {
    async fn get(&self, suffix: &str, out: &mut dyn Write) -> io::Result<bool> {
        let opened = ObjectStore::from_uri(&format!("{}{suffix}", self.0)).await;
        let (store, path) = opened.map_err(io::Error::other)?;
        match store.inner.get_opts(&path, Default::default()).await.map_err(io::Error::from) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            object => {
                let mut chunks = object?.into_stream();
                while let Some(chunk) = chunks.try_next().await? {
                    out.write_all(&chunk)?;
                }
                Ok(true)
            }
        }
    }
}

impl Fetch for Objects {
    /// On a thread and a runtime of its own, since the caller may be within another.
    fn fetch(&self, suffix: &str, out: &mut (dyn Write + Send)) -> io::Result<bool> {
        let get = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(self.get(suffix, out))
        };
        let outcome = thread::scope(|scope| scope.spawn(get).join());
        outcome.unwrap_or_else(|_| Err(io::Error::other("the object store's client gave up")))
    }
}
