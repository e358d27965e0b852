use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use async_trait::async_trait;
use pinproof_core::UnixTime;
use pinproof_core::agent::{
    Bundle, BundleTrust, DocumentError, Documents, Domain, PublicKey, SourceError,
};
use pinproof_io::fs::read_if_present;

use crate::local::run_blocking;
use crate::{Freshness, Source};

/// A bundle that is read again whenever its file changes, so that a service hears of revocations. While
/// the file is missing or invalid, every look-up fails.
#[derive(Clone)]
pub struct BundleFile(Arc<Inner>);

struct Inner {
    path: PathBuf,
    key: Option<PublicKey>,
    last: Mutex<Option<(FileVersion, Parsed)>>,
}

/// When the file was changed, and its length.
type FileVersion = (SystemTime, u64);
type Parsed = Result<Arc<Bundle>, DocumentError>;

impl BundleFile {
    /// With `key`, the bundle must be signed by it.
    pub fn new(path: impl Into<PathBuf>, key: Option<PublicKey>) -> Self {
        Self(Arc::new(Inner { path: path.into(), key, last: Mutex::default() }))
    }

    /// The bundle as the file has it now. This blocks.
    pub fn current(&self) -> Result<Arc<Bundle>, SourceError> {
        let Inner { path, key, last } = &*self.0;
        let failed = |error| SourceError::Unavailable(format!("{}: {error}", path.display()));
        let version = self.version().map_err(failed)?;
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bundle)) = last.as_ref().filter(|(seen, _)| *seen == version) {
            return Ok(bundle.clone()?);
        }
        let file = read_if_present(path, Bundle::MAX_BYTES).map_err(failed)?.unwrap_or_default();
        let trust = key.as_ref().map_or(BundleTrust::Delivery, BundleTrust::SignedBy);
        let bundle = Bundle::parse(&file, trust).map(Arc::new).map_err(|mut error| {
            error.member =
                format!("the bundle {} {}", path.display(), error.member).trim_end().into();
            error
        });
        Ok(last.insert((version, bundle)).1.clone()?)
    }

    fn version(&self) -> io::Result<FileVersion> {
        self.0.path.metadata().and_then(|file| Ok((file.modified()?, file.len())))
    }

    /// The bundle, if it is valid and unchanged. Checking costs less than moving to a blocking thread.
    fn unchanged(&self) -> Option<Arc<Bundle>> {
        let version = self.version().ok()?;
        let last = self.0.last.try_lock().ok()?;
        last.as_ref().filter(|(seen, _)| *seen == version)?.1.clone().ok()
    }
}

#[async_trait]
impl Source for BundleFile {
    async fn documents(
        &self,
        domain: &Domain,
        _: Freshness,
        now: UnixTime,
    ) -> Result<Option<Documents>, SourceError> {
        let bundle = match (self.unchanged(), self.clone()) {
            (Some(bundle), _) => bundle,
            (None, file) => run_blocking(move || file.current()).await?,
        };
        Bundle::documents(&bundle, domain, now)
    }
}
