//! What a secret looks like, and what its file is called.

use std::sync::LazyLock;

use regex::Regex;

use super::call::{is_in, words};
use super::readings::{SHORTEST, any_reading};

static MATERIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "-----BEGIN[A-Z ]*(?:PRIVATE KEY(?: BLOCK)?|CERTIFICATE)-----|AKIA[0-9A-Z]{16}",
        // Not the end of `task-`, though it may follow an escaped line feed.
        r"|(?:(?-u:\b)|_|\\[nrt])(sk-(?:[a-zA-Z0-9]{20,}|(?:proj|ant)-[a-zA-Z0-9_-]{20,}))",
        "|gh[pousr]_[a-zA-Z0-9]{36}|github_pat_[a-zA-Z0-9_]{22,}|xox[bpas]-[a-zA-Z0-9-]+",
    ))
});
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:key|secret|token|pass|pwd)[a-z0-9_]*["']?[ \t]*[=:][ \t]*["']?([^\s"']+)"#)
});

const FOLDERS: &str = ".ssh .gnupg";
const FILES: &str = ".env .envrc .netrc .pgpass .git-credentials .htpasswd";
const KEY_FILES: &str = "id_rsa id_ed25519 id_ecdsa id_dsa";
const ENDINGS: &str = "pem key p12 pfx jks env keystore priv";
/// They also count at the end of a longer word, as in `dbpassword`.
const TELLING_WORDS: &str = "credential credentials secret secrets token apikey apikeys password \
    passwords passphrase keystore truststore private privatekey";
const KINDS_OF_TOKEN: &str = "access api auth oauth refresh session";
const DATA_ENDINGS: &str = "json yaml yml toml ini txt csv";
/// Code and prose about secrets are not secrets. What they hold is still looked at.
const HARMLESS_ENDINGS: &str = "py pyi rs js jsx mjs cjs ts tsx go java kt scala rb php c h cc cpp hpp cs \
    swift html css md rst example sample template pub";

#[allow(clippy::expect_used, reason = "the patterns are constants, which the tests compile")]
pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Whether `text` holds a key or a token, as it stands or encoded.
pub(in crate::trail) fn holds_secret(text: &str) -> bool {
    any_reading(text, &mut |reading| MATERIAL.is_match(reading))
}

/// Whether `text` gives a value to something like a password.
pub(super) fn holds_setting(text: &str) -> bool {
    SETTING.captures_iter(text).any(|it| it[1].len() >= SHORTEST)
}

/// `text` for a message, less any name in it that is a key or a token.
pub(super) fn masked(text: &str) -> String {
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
pub(super) fn short_secrets(output: &str) -> impl Iterator<Item = &str> {
    let tokens = MATERIAL
        .captures_iter(output)
        .filter_map(|it| Some(it.get(1).or(it.get(0))?.as_str()))
        .filter(|it| !it.starts_with('-'));
    let values = SETTING.captures_iter(output).filter_map(|it| Some(it.get(1)?.as_str()));
    let lone = Some(output.trim()).filter(|it| !it.contains(char::is_whitespace));
    tokens.chain(values).chain(lone)
}

/// Whether `text` names a file that only a secret would have. It need not be known to be a path.
pub fn is_secret_file(text: &str) -> bool {
    let path = text.to_lowercase().replace('\\', "/");
    let name = path.rsplit('/').next().unwrap_or_default();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_key = KEY_FILES.split(' ').any(|it| name.contains(it)) || name.contains(".env.");
    // With no folder, a word such as `item.key` or `process.env` is more likely code.
    let has_ending = is_in(ENDINGS, ending) && (path.contains('/') || !is_in("key env", ending));
    path.split('/').any(|folder| is_in(FOLDERS, folder))
        || ["/etc/shadow", ".aws/credentials", ".kube/config"].iter().any(|it| path.ends_with(it))
        || is_in(FILES, name)
        || has_ending
        || (is_key && !is_in(HARMLESS_ENDINGS, ending))
        || (is_in(DATA_ENDINGS, ending) && text.rsplit(['/', '\\']).take(1).any(is_telling))
}

fn is_telling(name: &str) -> bool {
    let words = words(name);
    let is_pair = |pair: &[String]| match &*pair[1] {
        "key" | "keys" => pair[0] == "api",
        second => second == "tokens" && is_in(KINDS_OF_TOKEN, &pair[0]),
    };
    words.iter().any(|word| TELLING_WORDS.split(' ').any(|it| word.ends_with(it)))
        || words.windows(2).any(is_pair)
        || words.first().is_some_and(|word| word == "tokens")
}

/// Whether a path is named as a secret's. Whole words count, so `tokenizer.json` is not.
pub(super) fn is_secret_path(path: &str) -> bool {
    let path = path.split('\0').next().unwrap_or_default().trim();
    let ending = path.rsplit_once('.').map_or(String::new(), |(_, it)| it.to_lowercase());
    // Where macOS keeps /tmp and /var.
    let mut names = path.strip_prefix("/private/").unwrap_or(path).split(['/', '\\']);
    is_secret_file(&format!("./{path}"))
        || (names.any(is_telling) && !is_in(HARMLESS_ENDINGS, &ending))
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
