//! The flags that say where a verifier remembers keys and revocations.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Which pin store a program uses.
#[derive(clap::Args)]
pub struct PinStoreArgs {
    /// Keep pinned keys in this file, and the revocations seen in FILE.state [default: in the state folder]
    #[arg(long, value_name = "FILE")]
    pin_store: Option<PathBuf>,
    /// Remember nothing from one run to the next, so that swapped keys and undone revocations pass
    #[arg(long, conflicts_with = "pin_store")]
    no_pin_store: bool,
}

impl PinStoreArgs {
    /// The pin file, or `None` if nothing is to be remembered.
    pub fn file(&self) -> Result<Option<PathBuf>> {
        file(self.pin_store.as_deref(), self.no_pin_store)
    }

    /// The store that they describe.
    #[cfg(feature = "verifier")]
    pub fn open(&self) -> Result<pinproof_discovery::PinStore> {
        use pinproof_discovery::PinStore;
        Ok(self.file()?.map_or_else(PinStore::in_memory, PinStore::file))
    }
}

/// The file that `--pin-store` and `--no-pin-store` choose.
pub fn file(pin_store: Option<&Path>, no_pin_store: bool) -> Result<Option<PathBuf>> {
    match pin_store {
        Some(path) => Ok(Some(path.into())),
        None if no_pin_store => Ok(None),
        None => default_file().map(Some).context(
            "there is nowhere to remember keys. Give --pin-store FILE, set XDG_STATE_HOME, or give \
             --no-pin-store to remember nothing",
        ),
    }
}

/// The pin file that all of a user's programs share. Its folder is made if need be.
pub fn default_file() -> Result<PathBuf> {
    Ok(pinproof_io::state::writable_folder("agents")?.join("pins.json"))
}
