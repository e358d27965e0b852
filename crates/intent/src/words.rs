/// A fixed list of lower-case words, written with spaces between them.
#[derive(Clone, Copy, Debug)]
pub struct Words(pub(crate) &'static str);

impl Words {
    /// Each word.
    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split(' ')
    }

    /// Whether `word` is one of them.
    pub fn contains(self, word: &str) -> bool {
        self.iter().any(|listed| listed == word)
    }
}

/// The words of `snake_case`, `kebab-case` or `camelCase`, in lower case.
pub(crate) fn split_name(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && last.is_lowercase()).then_some(' '));
        spaced.push(if c.is_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        last = c;
    }
    spaced.split_whitespace().map(String::from).collect()
}
