//! Which requests a rule is for. A router and a guard that read one path differently are a way round the guard,
//! so a path that has two readings has no route at all. The exception is `%2F`, whose two readings are known: it
//! has the routes on which both agree.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use pinproof_core::agent::wba::HttpRequest;
use pinproof_core::encoding::Printable;

use crate::SetupError;

/// `[METHOD ]/path`, where `*` is one segment and a final `**` is any number of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    method: Option<String>,
    segments: Vec<String>,
    /// The same, not decoded, and with an empty one for a final slash.
    raw_segments: Vec<String>,
    is_open_ended: bool,
}

/// A request's method and path.
pub(crate) struct Target<'a> {
    method: &'a str,
    /// The path with each `%2F` kept inside its segment.
    whole: Reading,
    /// The path with each `%2F` taken for a slash, if it has any.
    split: Option<Reading>,
}

/// One way to divide a path into segments.
struct Reading {
    segments: Vec<String>,
    raw_segments: Vec<String>,
    /// How many segments the application's router skips.
    depth: usize,
}

impl<'a> Target<'a> {
    pub fn of(request: &'a HttpRequest, root: &[String]) -> Option<Self> {
        let path = request.path();
        let split = match has_encoded_slash(path) {
            true => Some(Reading::of(&path.replace("%2F", "/").replace("%2f", "/"), root)?),
            false => None,
        };
        Some(Self { method: request.method(), whole: Reading::of(path, root)?, split })
    }

    fn readings(&self) -> impl Iterator<Item = &Reading> {
        std::iter::once(&self.whole).chain(&self.split)
    }
}

impl Reading {
    fn of(path: &str, root: &[String]) -> Option<Self> {
        let segments = decoded_segments(path)?;
        let depth = if segments.starts_with(root) { root.len() } else { 0 };
        let raw_segments = path.split('/').skip(1 + depth).map(String::from).collect();
        Some(Self { segments, raw_segments, depth })
    }
}

fn has_encoded_slash(path: &str) -> bool {
    path.contains("%2F") || path.contains("%2f")
}

/// The decoded segments of `path`, less a final slash. `None` if servers disagree on what it names.
pub(crate) fn segments(path: &str) -> Option<Vec<String>> {
    decoded_segments(path).filter(|_| !has_encoded_slash(path))
}

/// As [`segments`], but a segment may hold an encoded slash.
fn decoded_segments(path: &str) -> Option<Vec<String>> {
    let inner = path.strip_prefix('/')?;
    if inner.is_empty() {
        return Some(Vec::new());
    }
    let decode = |segment| {
        let text = percent_decode_str(segment).decode_utf8().ok()?;
        let is_special = |c: char| c.is_control() || "\\;#%".contains(c);
        let is_plain = !["", ".", ".."].contains(&&*text) && !text.contains(is_special);
        is_plain.then(|| text.into_owned())
    };
    inner.strip_suffix('/').unwrap_or(inner).split('/').map(decode).collect()
}

impl Pattern {
    /// Whether any router could take `target` for this: in any letter case, and with or without its root.
    pub fn may_match(&self, target: &Target) -> bool {
        self.has_method(target.method) && target.readings().any(|reading| self.may_fit(reading))
    }

    /// Whether every router matches `target` to this. Some decode a path before they match it, and some do not.
    pub fn must_match(&self, target: &Target) -> bool {
        let fits = |path: &Reading| self.fits(&self.raw_segments, &path.raw_segments, str::eq);
        self.has_method(target.method) && target.readings().all(fits)
    }

    /// Whether `target` is for this under only one of the two readings of `%2F`.
    pub fn tells_apart(&self, target: &Target) -> bool {
        let differs = |split: &Reading| self.may_fit(split) != self.may_fit(&target.whole);
        self.has_method(target.method) && target.split.as_ref().is_some_and(differs)
    }

    fn may_fit(&self, reading: &Reading) -> bool {
        let is_same = |own: &str, other: &str| own.to_lowercase() == other.to_lowercase();
        let fits = |skipped| self.fits(&self.segments, &reading.segments[skipped..], is_same);
        fits(0) || fits(reading.depth)
    }

    /// Whether every request for `other` is one for this too.
    pub fn includes(&self, other: &Self) -> bool {
        self.has_method(other.method.as_deref().unwrap_or_default())
            && self.fits(&self.segments, &other.segments, str::eq)
            && (self.is_open_ended || !other.is_open_ended)
    }

    /// Servers answer HEAD with the handler for GET.
    fn has_method(&self, method: &str) -> bool {
        let is_method = |name| method.eq_ignore_ascii_case(name);
        self.method
            .as_deref()
            .is_none_or(|own| is_method(own) || (own == "GET" && is_method("HEAD")))
    }

    fn fits(
        &self,
        own: &[String],
        other: &[impl AsRef<str>],
        is_same: impl Fn(&str, &str) -> bool,
    ) -> bool {
        let has_length =
            other.len() == own.len() || (self.is_open_ended && other.len() > own.len());
        let mut pairs = own.iter().zip(other.iter().map(AsRef::as_ref));
        has_length
            && pairs.all(|(own, other)| is_same(own, other) || (own == "*" && !other.is_empty()))
    }
}

impl FromStr for Pattern {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        let (method, path) =
            text.split_once(' ').map_or((None, text), |(method, path)| (Some(method), path));
        let read = || {
            let mut segments = segments(path)?;
            let is_open_ended = segments.pop_if(|last| last == "**").is_some();
            let kept = if is_open_ended { segments.len() } else { usize::MAX };
            let raw_segments = path.split('/').skip(1).take(kept).map(String::from).collect();
            // Such as `/files/*.pdf` or `/users/{id}`, which would silently match nothing.
            let is_literal = |segment: &String| {
                segment == "*" || !(segment.contains(['*', '?', '{']) || segment.starts_with(':'))
            };
            let is_method =
                |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_uppercase());
            let is_valid = segments.iter().all(is_literal) && method.is_none_or(is_method);
            is_valid.then(|| Self {
                method: method.map(String::from),
                segments,
                raw_segments,
                is_open_ended,
            })
        };
        let text = Printable::quoted(text);
        read().ok_or_else(|| {
            SetupError(format!("{text} is not a route such as \"GET /reports/*\" or \"/admin/**\""))
        })
    }
}
