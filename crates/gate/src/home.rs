use std::path::{Path, PathBuf};

use pinproof_core::keys::{PrivateKey, Signer};
use pinproof_io::paths::expand;
use zeroize::Zeroizing;

use crate::{Error, files};

const MAX_KEY_BYTES: usize = 64 << 10;

/// The folder of a gate's key, secret, pins, approvals and trails. Several gates can share one.
#[derive(Clone)]
pub struct Home {
    path: PathBuf,
    secret: Zeroizing<String>,
}

impl Home {
    /// Opens `path`, or else `$AGENTGATE_HOME` or `~/.agentgate`. It is made if it is not there.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let named = std::env::var_os("AGENTGATE_HOME").filter(|value| !value.is_empty());
        let default = std::env::home_dir()
            .filter(|home| home.is_absolute())
            .map(|home| home.join(".agentgate"));
        let path = path.map(PathBuf::from).or(named.map(PathBuf::from)).or(default);
        let path = path.ok_or_else(|| Error::new("there is no home folder; set AGENTGATE_HOME"))?;
        let path = std::path::absolute(expand(&path)).map_err(Error::at(&path))?;
        let file = path.join("secret");
        let secret = read_or_create(&file, || {
            Ok(format!("{}\n", hex::encode(*pinproof_io::random::<32>().map_err(Error::new)?))
                .into())
        })?;
        let secret = pinproof_core::encoding::decode_text(&secret).unwrap_or_default();
        match secret.trim() {
            secret if secret.len() == 64 && secret.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(Self { path, secret: secret.to_ascii_lowercase().into() })
            }
            _ => Err(Error::at(&file)("it is not 64 hex digits")),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What opens the approvals page. It cannot sign a decision by itself.
    pub fn page_secret(&self) -> Zeroizing<String> {
        hex::encode(self.derive("pinproof gate 1 approvals page")).into()
    }

    /// The key in `trail.pem`. Its public half is put in `trail.pub`, for `verify-intent`.
    pub(crate) fn key(&self) -> Result<PrivateKey, Error> {
        let path = self.path.join("trail.pem");
        let pem = read_or_create(&path, || {
            PrivateKey::from_seed(&*pinproof_io::random().map_err(Error::new)?)
                .expose_pem()
                .map_err(Error::new)
        })?;
        let key = PrivateKey::decode(&pem).map_err(Error::at(&path))?;
        let public = format!("{}\n", hex::encode(key.public_key().as_bytes()));
        let path = self.path.join("trail.pub");
        if files::read(&path, MAX_KEY_BYTES)?.as_deref() != Some(public.as_bytes()) {
            files::replace(&path, public.as_bytes())?;
        }
        Ok(key)
    }

    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.secret.as_bytes())
    }

    pub(crate) fn is_secret_in(&self, text: &str) -> bool {
        text.contains(&*self.secret)
    }
}

/// The file at `path`, which `make` fills if there is none. Gates that start together get the same one.
fn read_or_create(
    path: &Path,
    make: impl FnOnce() -> Result<Zeroizing<String>, Error>,
) -> Result<Zeroizing<Vec<u8>>, Error> {
    let _lock = files::lock(path.parent().unwrap_or(path))?;
    if let Some(bytes) = files::read(path, MAX_KEY_BYTES)? {
        return Ok(bytes.into());
    }
    let text = make()?;
    files::replace(path, text.as_bytes()).map(|()| text.as_bytes().to_vec().into())
}
