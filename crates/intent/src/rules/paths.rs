//! Paths, resolved as far as their text allows. No file system is asked, so links are not seen.

use std::collections::HashSet;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Path {
    /// `/`, a home folder, a variable or a drive; empty for the working folder. Each `..` that leaves
    /// it is added, so that two paths with one root can be compared by their names alone.
    root: String,
    /// Each after a slash.
    names: String,
}

impl Path {
    pub fn new(text: &str) -> Self {
        // The system stops reading at a NUL.
        let mut parts = text.split('\0').next().unwrap_or_default().split(['/', '\\']).peekable();
        let is_root = |first: &&str| first.starts_with(['~', '$', '%']) || is_drive(first);
        let mut root = match parts.next_if(is_root) {
            Some(first) => first.to_owned(),
            None if text.starts_with(['/', '\\']) => "/".into(),
            None => String::new(),
        };
        // Windows and POSIX would climb to different places, so it gets a root that no other has.
        if text.contains('/') && text.contains('\\') && parts.clone().any(|part| part == "..") {
            return Self { root: text.into(), names: String::new() };
        }
        let mut names = Vec::new();
        for part in parts {
            match part {
                "" | "." => {}
                ".." if names.pop().is_some() || root == "/" => {}
                ".." => root.push_str("\\.."),
                name => names.push(name),
            }
        }
        Self { root, names: names.iter().flat_map(|name| ["/", name]).collect() }
    }

    pub fn lies_under(mut self, allowed: &HashSet<Self>) -> bool {
        // No allowed path is longer than this, and a hash of each longer prefix would take quadratic time.
        const LONGEST: usize = 4096;
        loop {
            if self.names.len() <= LONGEST && allowed.contains(&self) {
                return true;
            }
            let Some(parent) = self.names.rfind('/') else { return false };
            self.names.truncate(parent);
        }
    }
}

/// `path` up to the name that it comes to. Many servers read `a/`, `a/.` and `a/b/..` as the file `a`.
pub(super) fn trim_trailing_dots(mut path: &str) -> &str {
    let mut climbs = 0_usize;
    while let Some((start, last)) = path.rsplit_once(['/', '\\']) {
        match last {
            "" | "." => {}
            ".." => climbs += 1,
            _ if climbs == 0 => break,
            _ => climbs -= 1,
        }
        path = start;
    }
    path
}

fn is_drive(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// Whether `text` could be nothing but a path: it starts at a root, or climbs.
pub(super) fn is_anchored(text: &str) -> bool {
    let mut parts = text.split(['/', '\\']);
    let first = parts.next().unwrap_or_default();
    let has_more = first.len() < text.len();
    let is_root = matches!(first, "" | ".")
        || first
            .strip_prefix(['~', '$', '%'])
            .is_some_and(|rest| !rest.starts_with(char::is_numeric))
        || (is_drive(first) && first.len() == 2);
    // Not a sentence or a comment that starts with a slash.
    let start = text.split(' ').next().unwrap_or_default();
    let is_prose = start.len() < text.len() && !start.contains(char::is_alphanumeric);
    let climbs = first == ".." || parts.any(|part| part == "..");
    !is_prose && (first == "~" || climbs || (has_more && is_root && !first.contains(' ')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_under_another_only_once_both_are_resolved() {
        for (path, allowed, is_under) in [
            ("./src//auth/x/../a.py", "src/auth/", true),
            ("src/auth", "src/auth/", true),
            (r"src\auth\a.py", "src/auth", true),
            ("/../srv/a", "/srv", true),
            ("../a/b", "../a", true),
            ("~/notes/a", "~/notes", true),
            ("a", ".", true),
            ("src/authz/a.py", "src/auth", false),
            ("src/auth/../../billing", "src/auth", false),
            (r"src/auth/..\..\billing", "src/auth", false),
            (r"src/auth/a\b\c/../../../billing", "src/auth", false),
            (r"x\../src/a", "src", false),
            ("../src/auth/a", "src/auth", false),
            ("../../a", "..", false),
            ("/src/auth/a", "src/auth", false),
            ("~/a", ".", false),
            ("$HOME/a", ".", false),
            ("C:a", ".", false),
            ("~/../other", "~", false),
            ("billing\0/../src/auth/a", "src/auth", false),
        ] {
            assert_eq!(
                Path::new(path).lies_under(&[Path::new(allowed)].into()),
                is_under,
                "{path}"
            );
        }
    }
}
