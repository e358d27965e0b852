//! Checks a call's paths against the file system. The intent's rules only compare them as text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use pinproof_core::encoding::Printable;
use pinproof_intent::argument_names::{self, may_name_command, may_name_path};
use pinproof_intent::secrets::is_secret_file;
use pinproof_io::paths::{Resolved, expand, resolve};
use serde_json::Value;

use super::resolve::{case_fold, interpretations};
use crate::config::Access;
use crate::{Arguments, Cause, Refusal, files, names, secrets};

/// The system takes no longer path, but a server may shorten one first.
const MAX_PATH_BYTES: usize = 4096;
/// Under these names, `.` or `/` is an operator or text. Under any other it is a folder.
const NON_PATH_WORDS: &str = "operator operation op separator sep delimiter char character symbol \
    key prefix suffix pattern regex query expression filter text content message string \
    str old new";

pub(crate) struct PathGuard {
    /// The folders that a relative path could start from.
    bases: BTreeSet<PathBuf>,
    /// `bases`, and folders guessed from the server's options. The guesses do not widen the scope.
    candidate_bases: BTreeSet<PathBuf>,
    reserved: Vec<PathBuf>,
    /// `reserved`, case-folded. `links` has the links that lead to them.
    reserved_folded: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// The reserved paths as they could be written in a command or a script.
    reserved_literals: BTreeSet<String>,
    /// Resolved once, so that a link made later does not move the scope.
    allowed: Vec<PathBuf>,
}

impl PathGuard {
    /// `folders` are absolute, and the first is the working folder.
    pub fn new(
        folders: &[PathBuf],
        guessed_folders: &[PathBuf],
        reserved: &[PathBuf],
        allowed: &[String],
    ) -> Self {
        let bases =
            Vec::from_iter(folders.iter().map(|folder| resolve(Path::new(""), folder).real_path));
        let resolved = Vec::from_iter(reserved.iter().map(|path| resolve(&bases[0], path)));
        let under =
            |base| allowed.iter().map(move |path| resolve(base, &expand(path.as_ref())).real_path);
        let allowed = Vec::from_iter(bases.iter().flat_map(|base| under(base)));
        let real_paths = Vec::from_iter(resolved.iter().map(|found| found.real_path.clone()));
        let home = std::env::home_dir().unwrap_or_default();
        let from_home = |path: &PathBuf| Some(Path::new("~").join(path.strip_prefix(&home).ok()?));
        let written = real_paths.iter().chain(reserved).filter(|path| path.is_absolute());
        let written = written.flat_map(|path| [Some(path.clone()), from_home(path)]).flatten();
        Self {
            reserved_literals: written.map(|path| path.to_string_lossy().into()).collect(),
            reserved_folded: real_paths.iter().map(|path| case_fold(path)).collect(),
            links: resolved
                .iter()
                .flat_map(|found| &found.links)
                .map(|(link, _)| case_fold(link))
                .collect(),
            candidate_bases: guessed_folders
                .iter()
                .map(|folder| resolve(&bases[0], folder).real_path)
                .chain(bases.clone())
                .collect(),
            bases: bases.into_iter().collect(),
            reserved: real_paths,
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
        let mut texts =
            BTreeSet::from_iter(paths.iter().map(|&path| (path, !is_dots_and_slashes(path))));
        texts.extend(declared.iter().map(|path| (path.as_str(), true)));
        collect(arguments, None, &mut texts);
        for (text, is_path) in texts {
            if self.mentions_reserved(text) {
                return Err(Cause::Reserved.because("the call names a file of the gate's own"));
            }
            let is_short = text.len() <= MAX_PATH_BYTES && !text.trim().contains('\n');
            if !is_short && !is_path {
                continue;
            }
            let is_recursive = is_path && access != Access::List;
            let mut found = path_variants(text)
                .flat_map(|variant| resolve_from_each(&self.candidate_bases, &variant));
            let refuse = |what| {
                Err(Cause::Reserved.because(format_args!("{} {what}", Printable::quoted(text))))
            };
            found.try_for_each(|resolved| match () {
                () if resolved.enters_process => refuse("leads into a running process"),
                () if self.is_reserved(&resolved) => refuse("is the gate's own"),
                () if is_recursive && self.contains_reserved(&resolved) => {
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
        let is_inside =
            |found: &Resolved| self.allowed.iter().any(|root| found.real_path.starts_with(root));
        let escapes = |path: &&&str| {
            let mut found = self.find(path).chain(self.resolve_through_links(path));
            !found.all(|resolved| is_inside(&resolved))
        };
        paths.iter().find(escapes).map_or(Ok(()), |path| {
            let path = Printable::quoted(path);
            Err(Cause::Intent.because(format_args!("{path} leads out of the allowed paths")))
        })
    }

    /// Refuses a path that is a link to a secret's file.
    pub fn check_secrets(&self, paths: &[&str]) -> Result<(), Refusal> {
        let is_secret = |resolved: Resolved| is_secret_file(&resolved.real_path.to_string_lossy());
        paths.iter().find(|path| self.resolve_through_links(path).any(is_secret)).map_or(
            Ok(()),
            |path| {
                let path = Printable::quoted(path);
                Err(Cause::Intent
                    .because(format_args!("{path} leads to a file that is named as a secret")))
            },
        )
    }

    /// Refuses a path that leads to a `.env` file. The kernel cannot hide one, since Git and the server's own
    /// libraries look at it.
    pub fn check_dotenv(&self, paths: &[&str]) -> Result<(), Refusal> {
        let is_dotenv = |path: &&&str| {
            self.find(path).any(|found| targets(&found).any(|path| secrets::is_dotenv(path)))
        };
        paths.iter().find(is_dotenv).map_or(Ok(()), |path| {
            Err(Cause::Intent.because(format_args!(
                "{} is a file of secrets, which --allow-secrets lets calls name",
                Printable::quoted(path)
            )))
        })
    }

    /// Each place that `paths` could lead to.
    pub fn real_paths(&self, paths: &[&str]) -> BTreeSet<String> {
        paths
            .iter()
            .flat_map(|path| self.find(path))
            .map(|found| found.real_path.to_string_lossy().into())
            .collect()
    }

    /// A path with a hidden name in it, below the folders that the gate was given.
    pub fn find_hidden<'a>(&self, paths: &[&'a str]) -> Option<&'a str> {
        let is_hidden = |location: &PathBuf| {
            let roots = self.allowed.iter().chain(&self.bases);
            let below = roots.filter_map(|root| location.strip_prefix(root).ok());
            let rest = below.min_by_key(|rest| rest.as_os_str().len()).unwrap_or(location);
            rest.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        paths
            .iter()
            .copied()
            .find(|path| self.find(path).any(|resolved| targets(&resolved).any(is_hidden)))
    }

    fn find(&self, path: &str) -> impl Iterator<Item = Resolved> {
        resolve_from_each(&self.bases, &expand(path.as_ref())).into_iter()
    }

    /// Each place that `path` could reach through a link, from a folder that is known or guessed at.
    fn resolve_through_links(&self, path: &str) -> impl Iterator<Item = Resolved> {
        let found = resolve_from_each(&self.candidate_bases, &expand(path.as_ref()));
        found.into_iter().filter(|found| !found.links.is_empty())
    }

    fn mentions_reserved(&self, text: &str) -> bool {
        let is_whole = |(at, found): (usize, &str)| {
            // One name, as `/tools` is, turns up within other paths. A longer path hardly does.
            let is_within = found.rfind('/') == Some(0) && ends_in_folder(&text[..at]);
            !is_within && !text[at + found.len()..].starts_with(is_name_char)
        };
        self.reserved_literals
            .iter()
            .any(|literal| text.match_indices(literal.as_str()).any(is_whole))
    }

    fn is_reserved(&self, found: &Resolved) -> bool {
        let real_path = case_fold(&found.real_path);
        self.reserved_folded.iter().any(|path| real_path.starts_with(path))
            || is_hard_link_to(&found.real_path, &self.reserved)
    }

    /// Moving, archiving or deleting it would take the gate's files along, or cut the way to them.
    fn contains_reserved(&self, found: &Resolved) -> bool {
        let holds = |real_path: PathBuf| {
            self.reserved_folded.iter().chain(&self.links).any(|path| path.starts_with(&real_path))
        };
        // Every tool of Git's names the repository, which may well hold the gate's configuration.
        !found.real_path.join(".git").exists()
            && targets(found).map(|path| case_fold(path)).any(holds)
    }
}

/// Each place that `path` could lead to, from any of `folders`.
fn resolve_from_each(folders: &BTreeSet<PathBuf>, path: &Path) -> Vec<Resolved> {
    let folders = folders.iter().take(if path.is_absolute() { 1 } else { usize::MAX });
    folders.flat_map(|base| interpretations(base, path)).collect()
}

/// What it refers to, for a tool that follows a last link and for one that acts on the link.
fn targets(found: &Resolved) -> impl Iterator<Item = &PathBuf> {
    found
        .links
        .iter()
        .filter(|(_, is_last)| *is_last)
        .map(|(link, _)| link)
        .chain([&found.real_path])
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "-_".contains(c)
}

/// Whether `text` ends in the name of a folder. An option's letter is none, and a process's `root` is `/`.
fn ends_in_folder(text: &str) -> bool {
    let (before, name) = text.split_at(text.trim_end_matches(is_name_char).len());
    let is_process_root = name == "root" && before.rsplit('/').take(5).any(|part| part == "proc");
    !name.is_empty() && !name.starts_with('-') && !is_process_root
}

/// Whether it is such as `.`, `..` or `/`, which only its argument's name can tell from an operator.
fn is_dots_and_slashes(text: &str) -> bool {
    text.contains(['.', '/']) && text.trim().chars().all(|c| "./\\".contains(c))
}

/// Each string and each word of a command, and whether its argument is named as a path. `is_path` says that
/// of the argument that `members` are within, if there is one.
fn collect<'a>(
    members: &'a Arguments,
    is_path: Option<bool>,
    texts: &mut BTreeSet<(&'a str, bool)>,
) {
    for (name, value) in members {
        let words = names::snake_case(name);
        let last = words.rsplit('_').next().unwrap_or_default();
        let names_path = may_name_path(last);
        // `path_str` is a path, though `old_str` and `source_string` are text.
        let before = words.rsplit('_').nth(1).unwrap_or_default();
        let is_before = |word: &str| before.starts_with(word) || before.ends_with(word);
        let names_path_string =
            last.starts_with("str") && argument_names::PATH.iter().any(is_before);
        let names_non_path =
            !names_path_string && NON_PATH_WORDS.split_whitespace().any(|word| word == last);
        // A name can be a path, in a map of files. At the top, one such as `state` is a parameter's.
        if is_path.is_some() || name.contains(['/', '\\', '.']) {
            texts.insert((name, is_path == Some(true) && name.contains('/')));
        }
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => {
                    // An empty path is the working folder.
                    let is_unset =
                        text.trim().is_empty() && argument_names::OFTEN_EMPTY.contains(last);
                    texts.insert((
                        text,
                        (names_path && !is_unset) || (is_dots_and_slashes(text) && !names_non_path),
                    ));
                    let words =
                        text.split(|c: char| c.is_whitespace() || "\"'`=,;|&<>()[]".contains(c));
                    texts.extend(
                        words.take_while(|_| may_name_command(last)).map(|word| (word, false)),
                    );
                }
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => collect(members, Some(names_path), texts),
                _ => {}
            }
        }
    }
}

/// The paths that servers make of `text`, as they trim it, decode it, and turn its slashes.
fn path_variants(text: &str) -> impl Iterator<Item = PathBuf> {
    let cut = text.split('\0').next().unwrap_or_default();
    let bare = cut.trim().trim_matches(['"', '\'']).trim_start_matches('@');
    let url = url::Url::parse(bare).ok().filter(|url| url.scheme() == "file");
    let decoded =
        percent_decode_str(url.as_ref().map_or(bare, |url| url.path())).decode_utf8_lossy();
    let normalized =
        decoded.replace('\\', "/").replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1);
    let all = BTreeSet::from([cut.into(), bare.into(), decoded.into_owned(), normalized]);
    all.into_iter().map(|variant: String| expand(variant.as_ref()))
}

/// Whether `path` is a hard link to one of `reserved`, or to a file within one.
#[cfg(unix)]
fn is_hard_link_to(path: &Path, reserved: &[PathBuf]) -> bool {
    use std::os::unix::fs::MetadataExt;
    let Some(file) = path.metadata().ok().filter(|entry| entry.is_file() && entry.nlink() > 1)
    else {
        return false;
    };
    let mut pending = reserved.to_vec();
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(entry) if entry.is_dir() => pending.extend(files::list(&path).unwrap_or_default()),
            Ok(entry) if (entry.dev(), entry.ino()) == (file.dev(), file.ino()) => return true,
            _ => {}
        }
    }
    false
}

#[cfg(not(unix))]
fn is_hard_link_to(_: &Path, _: &[PathBuf]) -> bool {
    false
}
