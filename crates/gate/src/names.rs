//! Tools' names, and the patterns that rules match them with.

use std::sync::OnceLock;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

/// A name in which `*` stands for any text with no slash. No other character is special.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Pattern {
    text: String,
    /// For each [`Spelling`], once it is needed. `None` for a pattern with no star.
    matchers: [OnceLock<Option<GlobMatcher>>; 3],
}

#[derive(Clone, Copy)]
enum Spelling {
    Exact,
    Snake,
    /// For a name whose capitals are not the starts of words, such as `dElEtE`.
    LowerSnake,
}

impl Spelling {
    fn of(self, name: &str) -> String {
        match self {
            Self::Exact => name.into(),
            Self::Snake => snake_case(name),
            Self::LowerSnake => snake_case(&name.to_ascii_lowercase()),
        }
    }
}

impl<T: Into<String>> From<T> for Pattern {
    fn from(text: T) -> Self {
        Self { text: text.into(), matchers: Default::default() }
    }
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Case counts.
    pub fn matches(&self, name: &str) -> bool {
        self.matches_as(Spelling::Exact, name)
    }

    /// For a rule that holds a tool back, which neither `Delete_All` nor `files/delete` may slip past.
    pub fn matches_loosely(&self, name: &str) -> bool {
        self.matches_as(Spelling::Snake, name) || self.matches_as(Spelling::LowerSnake, name)
    }

    fn matches_as(&self, spelling: Spelling, name: &str) -> bool {
        let compile = || compile(&spelling.of(&self.text));
        match self.matchers[spelling as usize].get_or_init(compile) {
            Some(matcher) => matcher.is_match(spelling.of(name)),
            None => spelling.of(&self.text) == spelling.of(name),
        }
    }
}

fn compile(pattern: &str) -> Option<GlobMatcher> {
    let mut glob = globset::escape(pattern).replace("[*]", "*");
    // To globset, `**` would cross slashes.
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    // One with more letters than any name can have is compared as text, and so matches none.
    let can_match = glob.len() <= 6 * MAX_NAME_BYTES;
    let glob = GlobBuilder::new(&glob).literal_separator(true).backslash_escape(false).build();
    glob.ok().filter(|_| can_match && pattern.contains('*')).map(|glob| glob.compile_matcher())
}

/// A list of patterns.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Names(pub Vec<Pattern>);

impl Names {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }

    pub fn matches_loosely(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches_loosely(name))
    }
}

/// `deleteFile` and `Delete-File` as `delete_file`.
pub(crate) fn snake_case(name: &str) -> String {
    let (mut snake, mut last) = (String::new(), ' ');
    for c in name.chars() {
        snake.extend((c.is_ascii_uppercase() && last.is_ascii_lowercase()).then_some('_'));
        snake.push(if matches!(c, '-' | '.' | '/') { '_' } else { c.to_ascii_lowercase() });
        last = c;
    }
    snake
}

const MAX_NAME_BYTES: usize = 128;

/// MCP's own rule, with the slash of `resources/read`. No other alphabet can then pass for a name.
pub(crate) fn is_valid(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_but_a_slash() {
        for (pattern, name) in
            [("a", "a"), ("*", "a"), ("a*", "a"), ("a*b*c", "a_b_c"), ("x/*", "x/y"), ("a**", "ab")]
        {
            assert!(Pattern::from(pattern).matches(name), "{pattern} {name}");
        }
        for (pattern, name) in
            [("a", "A"), ("*", "x/y"), ("a*a", "a"), ("a*b*c", "a_c"), ("a*", "ba"), ("**", "x/y")]
        {
            assert!(!Pattern::from(pattern).matches(name), "{pattern} {name}");
        }
    }

    #[test]
    fn nothing_but_a_star_is_special() {
        for pattern in ["?*", "[a]*", "{a,b}*", r"\a*", "[*]", "[!b]*"] {
            assert!(!Pattern::from(pattern).matches("a"), "{pattern}");
        }
    }

    #[test]
    fn a_list_that_holds_back_covers_other_spellings() {
        let pattern = Pattern::from("delete_*");
        for name in ["delete_file", "deleteFile", "DELETE_FILE", "delete-file", "delete.file"] {
            assert!(pattern.matches_loosely(name), "{name}");
        }
        assert!(!pattern.matches_loosely("deleted_files"));
    }
}
