//! The paths that a call names, held against the file system, which the intent's rules never ask.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use pinproof_core::encoding::Printable;
use pinproof_core::trail::is_secret_file;
use serde_json::Value;

use super::resolve::{Resolved, folded, readings, resolve};
use crate::config::Access;
use crate::{Arguments, Cause, Refusal, files, names};

/// The system takes no longer path, but a server may shorten one first.
const LONGEST_PATH: usize = 4096;
const PLACE_WORDS: [&str; 12] = [
    "path", "dir", "file", "folder", "source", "src", "dest", "dst", "root", "cwd", "target", "uri",
];
/// These name a place even in front of another word.
const SURE_WORDS: [&str; 6] = ["path", "dir", "file", "folder", "root", "cwd"];
/// Under these names, `.` or `/` is a sign or a piece of text. Under any other it is a folder.
const SIGN_WORDS: &str = "operator operation op separator sep delimiter char character symbol key \
    prefix suffix pattern regex query expression filter text content message string str old new";
const COMMAND_WORDS: [&str; 7] = ["cmd", "command", "commands", "script", "code", "args", "argv"];

pub(crate) struct Places {
    /// The folders that a relative path could start from.
    bases: BTreeSet<PathBuf>,
    /// The same, and those that are only guessed at. These widen no scope.
    starts: BTreeSet<PathBuf>,
    reserved: Vec<PathBuf>,
    /// The same folded, and the links on the way to them.
    folded: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// As they would be written within a command or a program.
    spellings: BTreeSet<String>,
    /// Resolved once, so that a link made later does not move the scope.
    allowed: Vec<PathBuf>,
}

impl Places {
    /// `folders` are absolute, and the first is the working folder.
    pub fn new(
        folders: &[PathBuf],
        guessed: &[PathBuf],
        reserved: &[PathBuf],
        allowed: &[String],
    ) -> Self {
        let bases = Vec::from_iter(folders.iter().map(|it| resolve(Path::new(""), it).end));
        let resolved = Vec::from_iter(reserved.iter().map(|it| resolve(&bases[0], it)));
        let under =
            |base| allowed.iter().map(move |it| resolve(base, &files::expand(it.as_ref())).end);
        let allowed = Vec::from_iter(bases.iter().flat_map(|base| under(base)));
        let ends = Vec::from_iter(resolved.iter().map(|it| it.end.clone()));
        let home = std::env::home_dir().unwrap_or_default();
        let from_home = |path: &PathBuf| Some(Path::new("~").join(path.strip_prefix(&home).ok()?));
        let written = ends.iter().chain(reserved).filter(|it| it.is_absolute());
        let written = written.flat_map(|it| [Some(it.clone()), from_home(it)]).flatten();
        Self {
            spellings: written.map(|it| it.to_string_lossy().into()).collect(),
            folded: ends.iter().map(|it| folded(it)).collect(),
            links: resolved.iter().flat_map(|it| &it.links).map(|(it, _)| folded(it)).collect(),
            starts: guessed
                .iter()
                .map(|it| resolve(&bases[0], it).end)
                .chain(bases.clone())
                .collect(),
            bases: bases.into_iter().collect(),
            reserved: ends,
            allowed,
        }
    }

    /// Refuses a call that names something of the gate's. Any string may be a path, whatever it is called.
    /// `paths` are those that the intent's rules found, and `declared` those that a contract says are paths.
    pub fn check_reserved(
        &self,
        arguments: &Arguments,
        paths: &[&str],
        declared: &[String],
        access: Access,
    ) -> Result<(), Refusal> {
        let mut texts = BTreeSet::from_iter(paths.iter().map(|&path| (path, !is_bare(path))));
        texts.extend(declared.iter().map(|path| (path.as_str(), true)));
        collect(arguments, None, &mut texts);
        for (text, is_place) in texts {
            if self.is_written_in(text) {
                return Err(Cause::Reserved.because("the call names a file of the gate's own"));
            }
            let is_short = text.len() <= LONGEST_PATH && !text.trim().contains('\n');
            if !is_short && !is_place {
                continue;
            }
            let takes_all_below = is_place && access != Access::List;
            let mut found = spellings(text).flat_map(|it| ways(&self.starts, &it));
            let refuse = |what| {
                Err(Cause::Reserved.because(format_args!("{} {what}", Printable::quoted(text))))
            };
            found.try_for_each(|it| match () {
                () if it.enters_process => refuse("leads into a running process"),
                () if self.is_reserved(&it) => refuse("is the gate's own"),
                () if takes_all_below && self.holds_reserved(&it) => {
                    refuse("holds files of the gate's own")
                }
                () => Ok(()),
            })?;
        }
        Ok(())
    }

    /// Refuses a path that is in scope as it is written, and leaves it through a link.
    pub fn check_links(&self, paths: &[&str]) -> Result<(), Refusal> {
        if self.allowed.is_empty() {
            return Ok(());
        }
        let is_inside = |found: &Resolved| self.allowed.iter().any(|it| found.end.starts_with(it));
        let leaves = |path: &&&str| {
            let mut found = self.find(path).chain(self.guess_links(path));
            !found.all(|it| is_inside(&it))
        };
        paths.iter().find(leaves).map_or(Ok(()), |path| {
            let path = Printable::quoted(path);
            Err(Cause::Intent.because(format_args!("{path} leads out of the allowed paths")))
        })
    }

    /// Refuses a path that is a link to a secret's file.
    pub fn check_secrets(&self, paths: &[&str]) -> Result<(), Refusal> {
        let is_secret = |it: Resolved| is_secret_file(&it.end.to_string_lossy());
        paths.iter().find(|path| self.guess_links(path).any(is_secret)).map_or(Ok(()), |path| {
            let path = Printable::quoted(path);
            Err(Cause::Intent
                .because(format_args!("{path} leads to a file that is named as a secret")))
        })
    }

    /// Each place that `paths` could lead to.
    pub fn ends(&self, paths: &[&str]) -> BTreeSet<String> {
        paths
            .iter()
            .flat_map(|path| self.find(path))
            .map(|it| it.end.to_string_lossy().into())
            .collect()
    }

    /// A path with a hidden name in it, below the folders that the gate was given.
    pub fn hidden<'a>(&self, paths: &[&'a str]) -> Option<&'a str> {
        let is_hidden = |place: &PathBuf| {
            let roots = self.allowed.iter().chain(&self.bases);
            let below = roots.filter_map(|root| place.strip_prefix(root).ok());
            let rest = below.min_by_key(|it| it.as_os_str().len()).unwrap_or(place);
            rest.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        paths.iter().copied().find(|path| self.find(path).any(|it| ends(&it).any(is_hidden)))
    }

    fn find(&self, path: &str) -> impl Iterator<Item = Resolved> {
        ways(&self.bases, &files::expand(path.as_ref())).into_iter()
    }

    /// Each place that `path` could reach through a link, from a folder that is known or guessed at.
    fn guess_links(&self, path: &str) -> impl Iterator<Item = Resolved> {
        let found = ways(&self.starts, &files::expand(path.as_ref()));
        found.into_iter().filter(|it| !it.links.is_empty())
    }

    fn is_written_in(&self, text: &str) -> bool {
        let is_whole = |(at, found): (usize, &str)| {
            // One name, as `/tools` is, turns up within other paths. A longer path hardly does.
            let is_within = found.rfind('/') == Some(0) && ends_in_folder(&text[..at]);
            !is_within && !text[at + found.len()..].starts_with(is_of_name)
        };
        self.spellings.iter().any(|it| text.match_indices(it.as_str()).any(is_whole))
    }

    fn is_reserved(&self, found: &Resolved) -> bool {
        let end = folded(&found.end);
        self.folded.iter().any(|it| end.starts_with(it))
            || is_other_name(&found.end, &self.reserved)
    }

    /// Moving, archiving or deleting it would take the gate's files along, or cut the way to them.
    fn holds_reserved(&self, found: &Resolved) -> bool {
        let holds =
            |end: PathBuf| self.folded.iter().chain(&self.links).any(|it| it.starts_with(&end));
        ends(found).map(|it| folded(it)).any(holds)
    }
}

/// Each place that `path` could lead to, from any of `folders`.
fn ways(folders: &BTreeSet<PathBuf>, path: &Path) -> Vec<Resolved> {
    let folders = folders.iter().take(if path.is_absolute() { 1 } else { usize::MAX });
    folders.flat_map(|base| readings(base, path)).collect()
}

/// Where it ends, for a tool that follows a last link and for one that acts on the link.
fn ends(found: &Resolved) -> impl Iterator<Item = &PathBuf> {
    found.links.iter().filter(|(_, is_last)| *is_last).map(|(link, _)| link).chain([&found.end])
}

fn is_of_name(c: char) -> bool {
    c.is_alphanumeric() || "-_".contains(c)
}

/// Whether `text` ends in the name of a folder. An option's letter is none, and a process's `root` is `/`.
fn ends_in_folder(text: &str) -> bool {
    let (before, name) = text.split_at(text.trim_end_matches(is_of_name).len());
    let is_process_root = name == "root" && before.rsplit('/').take(5).any(|it| it == "proc");
    !name.is_empty() && !name.starts_with('-') && !is_process_root
}

/// Whether it is such as `.`, `..` or `/`, which only its argument's name can tell from a sign.
fn is_bare(text: &str) -> bool {
    text.contains(['.', '/']) && text.trim().chars().all(|c| "./\\".contains(c))
}

/// Each string and each word of a command, and whether its argument is named as a place. `is_place` says that
/// of the argument that `members` are within, if there is one.
fn collect<'a>(
    members: &'a Arguments,
    is_place: Option<bool>,
    texts: &mut BTreeSet<(&'a str, bool)>,
) {
    for (name, value) in members {
        let words = names::snake_case(name);
        let last = words.rsplit('_').next().unwrap_or_default();
        let names_place = PLACE_WORDS.iter().any(|word| last.starts_with(word));
        // `path_str` is a path, though `old_str` and `source_string` are text.
        let before = words.rsplit('_').nth(1).unwrap_or_default();
        let is_before = |word: &&str| before.starts_with(word) || before.ends_with(word);
        let spells_place = last.starts_with("str") && SURE_WORDS.iter().any(is_before);
        let names_sign = !spells_place && SIGN_WORDS.split_whitespace().any(|word| word == last);
        // A name can be a path, in a map of files. At the top, one such as `state` is a parameter's.
        if is_place.is_some() || name.contains(['/', '\\', '.']) {
            texts.insert((name, is_place == Some(true) && name.contains('/')));
        }
        let mut ahead = vec![value];
        while let Some(value) = ahead.pop() {
            match value {
                Value::String(text) => {
                    texts.insert((text, names_place || (is_bare(text) && !names_sign)));
                    let words =
                        text.split(|c: char| c.is_whitespace() || "\"'`=,;|&<>()[]".contains(c));
                    texts.extend(
                        words.take_while(|_| COMMAND_WORDS.contains(&last)).map(|it| (it, false)),
                    );
                }
                Value::Array(items) => ahead.extend(items),
                Value::Object(members) => collect(members, Some(names_place), texts),
                _ => {}
            }
        }
    }
}

/// The paths that servers make of `text`, as they trim it, decode it, and turn its slashes.
fn spellings(text: &str) -> impl Iterator<Item = PathBuf> {
    let cut = text.split('\0').next().unwrap_or_default();
    let bare = cut.trim().trim_matches(['"', '\'']).trim_start_matches('@');
    let url = url::Url::parse(bare).ok().filter(|url| url.scheme() == "file");
    let decoded =
        percent_decode_str(url.as_ref().map_or(bare, |url| url.path())).decode_utf8_lossy();
    let homely = decoded.replace('\\', "/").replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1);
    let all = BTreeSet::from([cut.into(), bare.into(), decoded.into_owned(), homely]);
    all.into_iter().map(|it: String| files::expand(it.as_ref()))
}

/// Whether `path` is a hard link to one of `reserved`, or to a file within one.
#[cfg(unix)]
fn is_other_name(path: &Path, reserved: &[PathBuf]) -> bool {
    use std::os::unix::fs::MetadataExt;
    let Some(file) = path.metadata().ok().filter(|it| it.is_file() && it.nlink() > 1) else {
        return false;
    };
    let mut ahead = reserved.to_vec();
    while let Some(path) = ahead.pop() {
        match path.symlink_metadata() {
            Ok(it) if it.is_dir() => ahead.extend(files::list(&path).unwrap_or_default()),
            Ok(it) if (it.dev(), it.ino()) == (file.dev(), file.ino()) => return true,
            _ => {}
        }
    }
    false
}

#[cfg(not(unix))]
fn is_other_name(_: &Path, _: &[PathBuf]) -> bool {
    false
}
