//! What a secret looks like, and what its file is called. The rules and the gate share these patterns.

use std::sync::LazyLock;

#[cfg(not(target_family = "wasm"))]
pub(crate) use regex::Regex;
#[cfg(target_family = "wasm")]
pub(crate) use regex_lite::Regex;

use crate::encodings::{MIN_LENGTH, any_decoding};
use crate::words::{Words, split_name};

/// A private key in PEM, as a regular expression. It may be cut short, quoted in code, or shown with line
/// numbers or as a diff. Its first line alone, as in a parser's source, is no key.
pub const PRIVATE_KEY: &str = concat!(
    r"-----BEGIN[A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[ \r\n]+[A-Za-z-]+: [ -~]*)*",
    r"(?:(?:[\t\n\r -@\[-`]|\\[nr]){0,32}?[A-Za-z0-9+/=]{16,})+",
    r"(?:(?:[\t\n\r -@\[-`]|\\[nr]){0,32}?(?:[A-Za-z0-9+/=]{1,15}(?:[\t\n\r -@\[-`]|\\[nr]){0,32}?){0,2}-----END[A-Z ]*-----)?",
);
const PRIVATE_KEY_HEADER: &str = "-----BEGIN[A-Z ]*PRIVATE KEY[A-Z ]*-----";

/// The API keys and tokens that their issuers mark with a prefix, as a regular expression. The token
/// is its one group where that matches, and otherwise the whole match.
pub const TOKEN: &str = concat!(
    "AKIA[0-9A-Z]{16}|gh[pousr]_[a-zA-Z0-9]{36,}|github_pat_[a-zA-Z0-9_]{22,}|xox[bpas]-[a-zA-Z0-9-]+",
    // These prefixes also end words such as `task-`. They may follow an escaped line feed.
    r"|(?:(?-u:\b)|_|\\[nrt])(",
    "sk-(?:[a-zA-Z0-9]{20,}|(?:proj|ant)-[a-zA-Z0-9_-]{20,})|[sr]k_(?:live|test)_[a-zA-Z0-9]{16,}",
    "|ASIA[0-9A-Z]{16}|glpat-[a-zA-Z0-9_-]{20,}|AIza[a-zA-Z0-9_-]{35}|(?:npm|hf)_[a-zA-Z0-9]{30,})",
);

// The reference counts a certificate as a secret too.
static MATERIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!("{PRIVATE_KEY_HEADER}|-----BEGIN[A-Z ]*CERTIFICATE-----|{TOKEN}"))
});
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{PRIVATE_KEY}|{TOKEN}")));
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i-u:key|secret|token|pass|pwd)[A-Za-z0-9_]*["']?[ \t]*[=:][ \t]*["']?"#,
        r#"([^\t-\r \x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"']+)"#,
    ))
});

const FOLDERS: Words = Words(".ssh .gnupg");
const FILES: Words = Words(".env .envrc .netrc .pgpass .git-credentials .htpasswd");
const KEY_FILES: Words = Words("id_rsa id_ed25519 id_ecdsa id_dsa");
const ENDINGS: Words = Words("pem key p12 pfx jks env keystore priv");
/// They also count at the end of a longer word, as in `dbpassword`.
const SENSITIVE_WORDS: Words = Words(
    "credential credentials secret secrets token apikey apikeys password \
    passwords passphrase keystore truststore private privatekey",
);
const KINDS_OF_TOKEN: Words = Words("access api auth oauth refresh session");
const DATA_ENDINGS: Words = Words("json yaml yml toml ini txt csv");
/// Code and prose about secrets are not secrets. What they hold is still looked at.
const SOURCE_ENDINGS: Words = Words(
    "py pyi rs js jsx mjs cjs ts tsx go java kt scala rb php c h cc cpp hpp cs \
    swift html css md rst example sample template pub",
);

/// The engine of the WebAssembly build knows no Unicode classes or cases, so a pattern must not rely on them.
#[allow(clippy::expect_used, reason = "the patterns are constants, which the tests compile")]
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Whether `text` holds a key or a token, as it stands or encoded.
pub(crate) fn holds_secret(text: &str) -> bool {
    any_decoding(text, &mut |reading| MATERIAL.is_match(reading))
}

/// Whether `text` holds a private key or a token, as it stands or encoded. A certificate does not count.
pub fn holds_key(text: &str) -> bool {
    any_decoding(text, &mut |reading| KEY.is_match(reading))
}

/// Whether `text` gives a value to something like a password.
pub(crate) fn holds_setting(text: &str) -> bool {
    SETTING.captures_iter(text).any(|groups| groups[1].len() >= MIN_LENGTH)
}

/// `text` for a message, less any name in it that is a key or a token.
pub(crate) fn masked(text: &str) -> String {
    const MASK: &str = "[secret]";
    let mask = |name| if holds_secret(name) { MASK } else { name };
    let parts = text.split_inclusive(['/', '\\', '.']);
    let masked = String::from_iter(parts.flat_map(|part| {
        let name = part.trim_end_matches(['/', '\\', '.']);
        [mask(name), &part[name.len()..]]
    }));
    if holds_secret(&masked) { MASK.into() } else { masked }
}

/// The parts of a secret output that are secret by themselves, however short.
pub(crate) fn short_secrets(output: &str) -> impl Iterator<Item = &str> {
    let tokens = MATERIAL
        .captures_iter(output)
        .filter_map(|groups| Some(groups.get(1).or(groups.get(0))?.as_str()))
        .filter(|token| !token.starts_with('-'));
    let values = SETTING.captures_iter(output).filter_map(|groups| Some(groups.get(1)?.as_str()));
    let lone = Some(output.trim()).filter(|text| !text.contains(char::is_whitespace));
    tokens.chain(values).chain(lone)
}

/// Whether `text` names a file that only a secret would have. It need not be known to be a path.
pub fn is_secret_file(text: &str) -> bool {
    let path = text.to_lowercase().replace('\\', "/");
    let name = path.rsplit('/').next().unwrap_or_default();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_key = KEY_FILES.iter().any(|key| name.contains(key)) || name.contains(".env.");
    // With no folder, a word such as `item.key` or `process.env` is more likely code.
    let has_ending =
        ENDINGS.contains(ending) && (path.contains('/') || !["key", "env"].contains(&ending));
    path.split('/').any(|folder| FOLDERS.contains(folder))
        || ["/etc/shadow", ".aws/credentials", ".kube/config"]
            .iter()
            .any(|ending| path.ends_with(ending))
        || FILES.contains(name)
        || has_ending
        || (is_key && !SOURCE_ENDINGS.contains(ending))
        || (DATA_ENDINGS.contains(ending)
            && text.rsplit(['/', '\\']).take(1).any(is_sensitive_name))
}

fn is_sensitive_name(name: &str) -> bool {
    let words = split_name(name);
    let is_pair = |pair: &[String]| match &*pair[1] {
        "key" | "keys" => pair[0] == "api",
        second => second == "tokens" && KINDS_OF_TOKEN.contains(&pair[0]),
    };
    words.iter().any(|word| SENSITIVE_WORDS.iter().any(|ending| word.ends_with(ending)))
        || words.windows(2).any(is_pair)
        || words.first().is_some_and(|word| word == "tokens")
}

/// Whether a path is named as a secret's. Whole words count, so `tokenizer.json` is not.
pub(crate) fn is_secret_path(path: &str) -> bool {
    let path = path.split('\0').next().unwrap_or_default().trim();
    let ending = path.rsplit_once('.').map_or(String::new(), |(_, ending)| ending.to_lowercase());
    // Where macOS keeps /tmp and /var.
    let mut names = path.strip_prefix("/private/").unwrap_or(path).split(['/', '\\']);
    is_secret_file(&format!("./{path}"))
        || (names.any(is_sensitive_name) && !SOURCE_ENDINGS.contains(&ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_code_about_them() {
        let secrets = r"~/.ssh/config C:\Users\a\.ssh\k id_rsa.bak .env app/.env.local tls.KEY a/b.pem
            .aws/credentials secrets.yaml conf/api-key.txt apiKey.json access_token tokens.json
            private/notes.txt /run/secrets/db passwords.csv /etc/shadow AWSCredentials.json APIToken.txt
            apikeys.json auth_tokens.json dbpassword";
        assert_eq!(secrets.split_whitespace().find(|path| !is_secret_path(path)), None);
        let others = "src/tokenizer.py tokenizer.json src/token.rs password_reset.ts .env.example
            id_rsa.pub special_tokens_map.json added_tokens.json secretary.txt
            /private/tmp/a.txt keyboard.txt docs/secrets.md";
        assert_eq!(others.split_whitespace().find(|path| is_secret_path(path)), None);
    }
}
