//! The files that a gate's trail is in.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinproof_core::encoding::Digest;
use pinproof_core::keys::{PublicKey, Signer, SignerError};
use pinproof_core::trail::{Intent, Kind};
use pinproof_trail::{Options, Recorder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Config, Error, Home, files};

/// A verifier holds one file in memory at a time.
const MEGABYTES: u32 = 64;
/// How many numbered files beyond the last are reserved before they exist.
const RESERVED_AHEAD: usize = 16;
/// It holds a file's last two records.
const TAIL_BYTES: u64 = 4096;
const MAX_ENTRY_BYTES: usize = 64 << 10;

/// A file that a gate has written, as its home lists it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct TrailFile {
    /// Where it is.
    pub path: PathBuf,
    /// The public key that signed it, in hex.
    pub key: String,
    /// The name of the gate's server.
    pub server: String,
}

impl Home {
    /// Every trail of this home's gates that still exists.
    pub fn trails(&self) -> Result<Vec<TrailFile>, Error> {
        let list = |name| {
            Some(self.path().join(name))
                .filter(|folder| folder.exists())
                .map_or(Ok(Vec::new()), |folder| files::list(&folder))
        };
        let mut all = Vec::<TrailFile>::new();
        for entry in list("trail-list")?
            .into_iter()
            .filter(|path| pinproof_io::fs::has_extension(path, "json"))
        {
            let bytes = files::read(&entry, MAX_ENTRY_BYTES)?.unwrap_or_default();
            all.push(serde_json::from_slice(&bytes).map_err(Error::at(&entry))?);
        }
        let listed =
            std::collections::HashSet::<_>::from_iter(all.iter().map(|file| file.path.clone()));
        let key = hex::encode(self.key()?.public_key().as_bytes());
        let others = list("trails")?
            .into_iter()
            .filter(|path| pinproof_io::fs::has_extension(path, "jsonl") && !listed.contains(path));
        all.extend(others.map(|path| TrailFile { path, key: key.clone(), server: String::new() }));
        all.retain(|file| file.path.exists());
        Ok(all)
    }
}

/// `run.jsonl`, and then `run.2.jsonl` and so on, for a trail that rolls over or a gate that finds it taken.
pub(crate) struct Files {
    first: PathBuf,
    is_in_home: bool,
    list: PathBuf,
    server: String,
    signer: Arc<dyn Signer>,
    intent: Option<Intent>,
    max_bytes: u64,
}

pub(crate) struct OpenFile {
    pub path: PathBuf,
    pub recorder: Recorder,
}

struct SharedSigner(Arc<dyn Signer>);

impl Signer for SharedSigner {
    fn public_key(&self) -> PublicKey {
        self.0.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64], SignerError> {
        self.0.sign(message)
    }
}

impl Files {
    pub fn new(
        config: &Config,
        home: &Home,
        signer: Arc<dyn Signer>,
        intent: Option<Intent>,
    ) -> Result<Self, Error> {
        let first = config.trail.clone().map_or_else(|| new_trail(home), Ok)?;
        Ok(Self {
            first: std::path::absolute(&first).map_err(Error::at(&first))?,
            is_in_home: config.trail.is_none(),
            list: home.path().join("trail-list"),
            server: config.server.name.clone().unwrap_or_default(),
            max_bytes: u64::from(config.trail_megabytes.map_or(MEGABYTES, Into::into).min(512))
                << 20,
            signer,
            intent,
        })
    }

    /// Those outside the home that exist, or soon may.
    pub fn reserved(&self) -> impl Iterator<Item = PathBuf> {
        let count = if self.is_in_home {
            0
        } else {
            self.paths().take_while(|path| path.exists()).count() + RESERVED_AHEAD
        };
        self.paths().take(count).flat_map(|path| [path.with_added_extension("torn"), path])
    }

    /// Resumes or starts the first file that no other gate has, that has room, and that has this intent.
    pub fn open(&self) -> Result<OpenFile, Error> {
        self.open_first(|path| {
            !path.metadata().is_ok_and(|file| file.len() >= self.max_bytes)
                && !has_rolled_over(path).unwrap_or(false)
        })
    }

    pub fn is_full(&self, file: &OpenFile) -> Result<bool, Error> {
        Ok(file.recorder.size().map_err(Error::new)? >= self.max_bytes)
    }

    /// Closes `old` with the name of a new file, which starts with the checkpoint of the old one's end.
    pub fn roll_over(&self, old: &OpenFile) -> Result<OpenFile, Error> {
        // A number that has been freed is not used again, since another file may still name it.
        let later = |path: &Path| {
            self.paths()
                .find(|other| other == path || *other == old.path)
                .is_some_and(|first| first != path)
        };
        let new = self.open_first(|path| later(path) && path.symlink_metadata().is_err())?;
        let link = |from: &OpenFile, note, rollover| {
            from.recorder
                .record(Kind::Anchor, &json!({"note": note, "gate": {"rollover": rollover}}), None)
                .map_err(Error::new)
        };
        let [old_name, new_name] =
            [old, &new].map(|file| file.path.file_name().unwrap_or_default().to_string_lossy());
        link(old, format!("the trail goes on in {new_name}"), json!({"next": new_name}))?;
        let checkpoint = old.recorder.close(None).map_err(Error::new)?.to_json();
        link(
            &new,
            format!("the trail goes on from {old_name}"),
            json!({"previous": old_name, "checkpoint": checkpoint}),
        )?;
        Ok(new)
    }

    fn open_first(&self, is_usable: impl Fn(&Path) -> bool) -> Result<OpenFile, Error> {
        for path in self.paths().filter(|path| is_usable(path)) {
            let options = self.intent.clone().into_iter().fold(Options::default(), Options::intent);
            match Recorder::open(&path, SharedSigner(self.signer.clone()), options) {
                Ok(recorder) => {
                    return self.add_to_list(&path).map(|()| OpenFile { path, recorder });
                }
                Err(pinproof_trail::Error::OtherIntent) => {}
                Err(pinproof_trail::Error::File { cause, .. })
                    if cause.kind() == io::ErrorKind::WouldBlock => {}
                Err(why) => return Err(Error::new(why)),
            }
        }
        Err(Error::at(&self.first)("it has too many numbered files"))
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let numbered = |number: u16| {
            let mut name = OsString::from(self.first.file_stem().unwrap_or_default());
            name.push(format!(".{number}"));
            self.first
                .with_file_name(name)
                .with_added_extension(self.first.extension().unwrap_or_default())
        };
        [self.first.clone()].into_iter().chain((2..u16::MAX).map(numbered))
    }

    fn add_to_list(&self, path: &Path) -> Result<(), Error> {
        let name = hex::encode(&Digest::of(path.as_os_str().as_encoded_bytes()).as_bytes()[..16]);
        let key = hex::encode(self.signer.public_key().as_bytes());
        let entry = json!({"path": path.to_string_lossy(), "key": key, "server": self.server});
        files::create_folder(&self.list)?;
        files::replace(&self.list.join(name).with_extension("json"), entry.to_string().as_bytes())
    }
}

/// It is asked only of a file that has room, as when the limit has been raised since.
fn has_rolled_over(path: &Path) -> io::Result<bool> {
    let (mut tail, length) =
        (Vec::new(), path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()));
    if let Some(length) = length {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    }
    Ok(String::from_utf8_lossy(&tail).contains(r#""gate":{"rollover":{"next":"#))
}

fn new_trail(home: &Home) -> Result<PathBuf, Error> {
    let folder = home.path().join("trails");
    files::create_folder(&folder)?;
    let time = pinproof_io::now().to_string().replace([':', '-'], "");
    Ok(folder.join(format!(
        "{time}-{}.jsonl",
        hex::encode(*pinproof_io::random::<4>().map_err(Error::new)?)
    )))
}
