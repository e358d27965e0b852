//! Tools' names.

use serde::Deserialize;

/// Names, in which `*` stands for any text with no slash. Case counts.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Names(pub Vec<String>);

impl Names {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| matches_glob(pattern, name))
    }

    /// For the flag and block lists, which must also match spellings such as `Delete_All` and `files/delete`.
    pub fn matches_loosely(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| matches_glob_loosely(pattern, name))
    }
}

/// Whether `name` fits `pattern`, in which `*` stands for any text with no slash.
pub fn matches_glob(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|inner| inner.strip_suffix(end));
    let skip = |rest, part| Some(str::split_once(rest, part)?.1);
    inner
        .filter(|inner| !inner.contains('/'))
        .and_then(|inner| middle.split('*').try_fold(inner, skip))
        .is_some()
}

pub(crate) fn matches_glob_loosely(pattern: &str, name: &str) -> bool {
    matches_glob(&snake_case(pattern), &snake_case(name))
        || matches_glob(
            &snake_case(&pattern.to_ascii_lowercase()),
            &snake_case(&name.to_ascii_lowercase()),
        )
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

/// MCP's own rule, with the slash of `resources/read`. No other alphabet can then pass for a name.
pub(crate) fn is_valid(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
    (1..=128).contains(&name.len()) && name.bytes().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_but_a_slash() {
        for (pattern, name) in
            [("a", "a"), ("*", "a"), ("a*", "a"), ("a*b*c", "a_b_c"), ("x/*", "x/y")]
        {
            assert!(matches_glob(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in
            [("a", "A"), ("*", "x/y"), ("a*a", "a"), ("a*b*c", "a_c"), ("a*", "ba")]
        {
            assert!(!matches_glob(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn a_list_that_holds_back_covers_other_spellings() {
        for name in ["delete_file", "deleteFile", "DELETE_FILE", "delete-file", "delete.file"] {
            assert!(matches_glob_loosely("delete_*", name), "{name}");
        }
        assert!(!matches_glob_loosely("delete_*", "deleted_files"));
    }
}
