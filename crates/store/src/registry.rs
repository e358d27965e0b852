//! Chooses the adapter for a location.

use std::path::Path;

use futures::future::BoxFuture;
use pinproof_io::fs::has_extension;

use crate::{Error, Location, Store};

/// What an adapter's `open` returns.
pub type Opening<'a> = BoxFuture<'a, Result<Box<dyn Store>, Error>>;

/// The locations that a store takes.
#[derive(Clone, Copy, Debug)]
pub enum Serves {
    /// URIs with these schemes. `+https` and the like may follow one.
    Schemes(&'static [&'static str]),
    /// Any folder, any new path that no other store claims, and URIs with these schemes.
    FoldersAnd(&'static [&'static str]),
    /// Any file that exists, and new ones with these extensions.
    Files(&'static [&'static str]),
}

/// One kind of store.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    /// Its name, which is also the Cargo feature that builds it in.
    pub name: &'static str,
    /// The locations that it takes.
    pub serves: Serves,
    /// The adapter's `open`, or `None` if this build lacks it.
    pub open: Option<fn(&Location) -> Opening<'_>>,
}

impl Driver {
    /// Opens `location`, whatever its scheme. Nothing is created yet.
    pub async fn open(&self, location: &Location) -> Result<Box<dyn Store>, Error> {
        self.require_built()?(location).await
    }

    /// Fails with the feature to turn on, if this build lacks the adapter.
    pub fn require_built(&self) -> Result<fn(&Location) -> Opening<'_>, Error> {
        self.open.ok_or(Error::NotBuilt(self.name))
    }

    fn schemes(&self) -> &'static [&'static str] {
        match self.serves {
            Serves::Schemes(schemes) | Serves::FoldersAnd(schemes) => schemes,
            Serves::Files(_) => &[],
        }
    }

    fn has_extension_of(&self, path: &Path) -> bool {
        matches!(self.serves, Serves::Files(all) if all.iter().any(|one| has_extension(path, one)))
    }
}

/// The stores that a program knows.
#[derive(Clone, Copy, Debug)]
pub struct Registry(pub &'static [Driver]);

impl Registry {
    /// Opens the store that `location` names. Nothing is created yet.
    pub async fn open(&self, location: &Location) -> Result<Box<dyn Store>, Error> {
        self.driver_for(&location.uri)?.open(location).await
    }

    /// The store called `name`.
    pub fn driver(&self, name: &str) -> Result<&'static Driver, Error> {
        self.find(|driver| driver.name == name)
    }

    /// The store that takes `uri`. No error repeats a URI, which may hold a password.
    pub fn driver_for(&self, uri: &str) -> Result<&'static Driver, Error> {
        let path = Path::new(uri);
        let is_named_as_file = self.0.iter().any(|driver| driver.has_extension_of(path));
        let Some((scheme, _)) = uri.split_once("://") else {
            check_is_path(uri)?;
            return match !path.is_dir() && (is_named_as_file || path.exists()) {
                true => self.find(|driver| matches!(driver.serves, Serves::Files(_))),
                false => self.find(|driver| matches!(driver.serves, Serves::FoldersAnd(_))),
            };
        };
        let scheme = scheme.split('+').next().unwrap_or_default().to_ascii_lowercase();
        if scheme == "file" && is_named_as_file {
            return Err(Error::invalid_setting("give a file by its path"));
        }
        self.find(|driver| driver.schemes().contains(&&*scheme))
    }

    fn find(&self, test: impl Fn(&Driver) -> bool) -> Result<&'static Driver, Error> {
        self.0.iter().find(|driver| test(driver)).ok_or_else(|| {
            let schemes = self.0.iter().flat_map(Driver::schemes);
            let schemes = String::from_iter(schemes.map(|scheme| format!("{scheme}://, ")));
            Error::invalid_setting(format!(
                "the location must say which store it is: {schemes}or a path"
            ))
        })
    }
}

/// Refuses what was meant for a server, since it would otherwise become a new folder.
fn check_is_path(location: &str) -> Result<(), Error> {
    let is_keyword =
        |word: &str| ["host=", "dbname=", "password="].iter().any(|key| word.starts_with(key));
    let path = Path::new(location);
    if !path.is_dir() && location.split_whitespace().any(is_keyword) {
        Err(Error::invalid_setting(
            "give PostgreSQL's location as a URL, postgresql://user@host/database",
        ))
    } else if !path.exists() && looks_like_server(location) {
        Err(Error::invalid_setting(
            "the location must start with its store's scheme, as in qdrant://host:port or \
             postgresql://user@host/database; a new folder of that name starts with ./",
        ))
    } else {
        Ok(())
    }
}

/// `host:port`, `user:password@host` and `scheme:/rest`.
fn looks_like_server(location: &str) -> bool {
    location.split_once(':').is_some_and(|(before, after)| {
        let is_port = after.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
        // One letter is a drive.
        let is_scheme = before.len() > 1 && after.starts_with('/');
        !before.contains('/') && (is_port || is_scheme || after.contains('@'))
    })
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::MemoryStore;

    fn in_memory(location: &Location) -> Opening<'_> {
        Box::pin(async { Ok(Box::new(MemoryStore::new(location.require_table()?)) as _) })
    }

    const STORES: Registry = Registry(&[
        Driver { name: "memory", serves: Serves::Schemes(&["memory"]), open: Some(in_memory) },
        Driver { name: "folders", serves: Serves::FoldersAnd(&["file", "s3"]), open: None },
        Driver { name: "files", serves: Serves::Files(&["npy"]), open: None },
    ]);

    #[test]
    fn a_location_goes_to_the_store_that_serves_it() {
        for (uri, name) in [
            ("MEMORY+https://a", "memory"),
            ("s3://bucket/a.npy", "folders"),
            ("src", "folders"),
            ("new", "folders"),
            ("./localhost:80", "folders"),
            ("new.NPY", "files"),
            ("Cargo.toml", "files"),
        ] {
            assert_eq!(STORES.driver_for(uri).unwrap().name, name, "{uri}");
        }
    }

    #[test]
    fn a_refusal_does_not_repeat_the_location() {
        for uri in
            ["ftp://a:hunter2@b", "a:hunter2@b", "host=a password=hunter2", "file:///hunter2.npy"]
        {
            let Err(Error::InvalidSetting(why)) = STORES.driver_for(uri) else { panic!("{uri}") };
            assert!(!why.contains("hunter2"), "{why}");
        }
    }

    #[test]
    fn opening_needs_the_adapter_and_the_table() {
        let open = |location| block_on(STORES.open(&location));
        assert_eq!(open(Location::new("memory://").table("docs")).unwrap().name(), "docs");
        assert!(matches!(open(Location::new("memory://")), Err(Error::TableUnnamed)));
        assert!(matches!(open(Location::new("a.npy")), Err(Error::NotBuilt("files"))));
    }
}
