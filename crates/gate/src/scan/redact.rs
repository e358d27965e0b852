//! Secrets and personal data, replaced where they stand.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pinproof_intent::encodings::any_decoding;
use pinproof_intent::secrets::{PRIVATE_KEY, TOKEN};
use regex::bytes::Regex;
use serde_json::Value;

use super::pattern;
use crate::secrets::Digests;

/// How each replacement starts.
pub(crate) const REDACTED: &str = "[REDACTED:";
const SECRET_NAME: &str = "(?i:pass(?:word|wd|phrase)|secret|api[_-]?key|(?:access|private|secret|account)[_-]?key|token)";

/// A kind of text. Its pattern's first group that matches is replaced, or else the whole match.
struct Kind {
    name: &'static str,
    pattern: Regex,
    validate: fn(&str) -> bool,
}

fn kind(name: &'static str, text: &str, validate: fn(&str) -> bool) -> Kind {
    Kind { name, pattern: pattern(text), validate }
}

static SECRETS: LazyLock<[Kind; 6]> = LazyLock::new(|| {
    // A JWT is not one of the rules' tokens, since many are public or have expired.
    let tokens = format!(r"{TOKEN}|\beyJ[\w-]{{8,}}\.eyJ[\w-]{{8,}}\.[\w-]*");
    // As in a `.env` file, or in a diff of one.
    let variable = r#"(?m)^[+ -]?(?:export +)?[A-Z0-9_]*(?:NAMES)=(?:"([ !#-~]{LENGTH,})"|'([ -&(-~]{LENGTH,})'|([!-~]{LENGTH,})(?: +#.*)?\r?$)"#;
    // A short key is as often that of a cache or a column.
    let variables = [
        ("PASSWORD|PASSWD|_PASS|_PWD|SECRET|TOKEN|API_KEY|SECRET_KEY", "4"),
        ("_KEY|_KEY_BASE", "16"),
    ];
    let variable = variables
        .map(|(names, length)| {
            format!("(?:{})", variable.replace("NAMES", names).replace("LENGTH", length))
        })
        .join("|");
    let quoted =
        format!(r#"{SECRET_NAME}["']?[ \t]*[=:][ \t]*(?:"([^\s"]{{8,}})"|'([^\s']{{8,}})')"#);
    let bare =
        format!(r#"{SECRET_NAME}["']?[ \t]*[=:][ \t]*([\w+/=!@#%^&*~-]{{8,}})(?:[\s;,]|\z)"#);
    let header =
        r"(?i:authorization)[\x22']?: *[\x22']?(?i:bearer|basic|agentpin) ([\w.+/=~-]{12,})";
    [
        kind("private_key", PRIVATE_KEY, |_| true),
        kind("token", &tokens, |_| true),
        kind("password", &format!(r#"://[\w.%@-]*:([^\s/"'`]{{3,}})@|{header}"#), |text| {
            !is_placeholder(text)
        }),
        kind("password", &variable, |text| !is_placeholder(text) && !is_reference(text)),
        kind("password", &quoted, is_password),
        kind("password", &bare, |text| is_password(text) && !is_identifier(text)),
    ]
});

/// For the gate's own records, where a mark too many costs little. A value has no character that could hide a
/// command from the person who approves it.
static LIKELY_PASSWORD: LazyLock<Kind> = LazyLock::new(|| {
    let setting = format!(r#"(?:{SECRET_NAME}|\b(?i:pwd|pass))(?:=|["']: ?["'])"#);
    let option = format!(
        r"--{SECRET_NAME} |(?:-u|--user) [\w.@-]+:|\b(?:mysql\w*|mariadb|sshpass)(?: +[^\s;|&]+)*? -p ?"
    );
    let others = r"[?&](?i:key|sig|signature)=|(?i:password|identified by) '|(?i:cookie): [\w-]+=";
    let value = r"[\w.+/=!@#%^*~-](?:[\w.+/=!@#%^*~-]|\$\w)*";
    let text = format!(r"(?:{setting}|{option}|{others})({value})|://[\w.%@-]*:([^\s/]+)@");
    kind("password", &text, |text| !text.starts_with('-'))
});
/// What base64, hex or URL encoding makes of a text, on one line or several.
static ENCODED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)[\w+/%=.~-]{11,}(?:\r?\n[A-Za-z0-9+/=]{4,}\r?$)*"));

static PERSONAL: LazyLock<[Kind; 5]> = LazyLock::new(|| {
    [
        kind("email", r"\b[\w.%+-]+@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)*\.[a-zA-Z]{2,}\b", is_email),
        kind("iban", r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", is_iban),
        kind(
            "card",
            r"(?:\A|[^\w.-])([2-6]\d{3}(?:[ -]?\d{4}){3}|3[47]\d{2}[ -]?\d{6}[ -]?\d{5})\b",
            passes_luhn,
        ),
        kind("ssn", r"\b\d{3}-\d{2}-\d{4}\b", |_| true),
        kind(
            "phone",
            r"\B\+[1-9]\d{0,2}(?:[ -]\(?\d{1,4}\)?){1,3}[ -]\d{3,8}\b|\B\+[1-9]\d{10,12}\b|\(\d{3}\) ?\d{3}-\d{4}\b|\b[2-9]\d{2}-\d{3}-\d{4}\b",
            |text| digits(text).count() >= 9,
        ),
    ]
});

/// All the patterns of a list in one, so that text with no match is scanned only once.
static ANY_SECRET: LazyLock<Regex> = LazyLock::new(|| any_of(&*SECRETS));
static ANY_PERSONAL: LazyLock<Regex> = LazyLock::new(|| any_of(&*PERSONAL));
static NAMES_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"(?:{SECRET_NAME}|(?:\A|[_-])(?i:pass|pwd|pat|authorization|cookie))\z"))
});
/// Pagination cursors are not redacted, since the agent needs them for the next page.
static NAMES_CURSOR: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)(?:page|next|continuation|sync|progress)[_-]?token$"));

fn any_of(kinds: &[Kind]) -> Regex {
    pattern(&Vec::from_iter(kinds.iter().map(|kind| kind.pattern.as_str())).join("|"))
}

impl Kind {
    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let found = self.pattern.captures_iter(text.as_bytes()).filter_map(|groups| {
            let whole = groups.get_match();
            let found = groups.iter().skip(1).flatten().next().unwrap_or(whole);
            let name = &text.as_bytes()
                [whole.start().saturating_sub(16)..whole.end().min(whole.start() + 5)];
            let is_new =
                |value: &&str| !value.starts_with(REDACTED) && !NAMES_CURSOR.is_match(name);
            text.get(found.range()).filter(is_new).is_some_and(self.validate).then(|| found.range())
        });
        found.collect()
    }
}

/// Replaces what it finds with a mark such as `[REDACTED:email]`, and counts it.
#[derive(Default)]
pub struct Redactor<'a> {
    secrets: bool,
    personal_data: bool,
    /// Whether it also takes what is only likely to be a password.
    is_strict: bool,
    known: Option<&'a Digests>,
    found: BTreeMap<&'static str, usize>,
    /// The secrets that it found by their look.
    pub(crate) values: Vec<String>,
}

impl<'a> Redactor<'a> {
    /// One that looks for keys, tokens and passwords, and for personal data.
    pub fn of_all_kinds() -> Self {
        Self { secrets: true, personal_data: true, ..Self::default() }
    }

    pub(crate) fn of_personal_data() -> Self {
        Self { personal_data: true, ..Self::default() }
    }

    pub(crate) fn of_secrets(known: &'a Digests) -> Self {
        Self { secrets: true, known: Some(known), ..Self::default() }
    }

    pub(crate) fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// How many of each kind it has replaced.
    pub fn found(&self) -> &BTreeMap<&'static str, usize> {
        &self.found
    }

    /// Redacts `text`.
    pub fn redact(&mut self, text: &mut String) {
        if self.secrets {
            self.redact_secrets(text);
            self.redact_encoded(text);
        }
        if self.is_strict {
            self.replace(text, LIKELY_PASSWORD.find_in(text), LIKELY_PASSWORD.name);
        }
        if self.personal_data && ANY_PERSONAL.is_match(text.as_bytes()) {
            PERSONAL.iter().for_each(|kind| self.replace(text, kind.find_in(text), kind.name));
        }
    }

    fn redact_secrets(&mut self, text: &mut String) {
        if ANY_SECRET.is_match(text.as_bytes()) {
            for kind in &*SECRETS {
                let places = kind.find_in(text);
                self.values.extend(places.iter().map(|place| text[place.clone()].into()));
                self.replace(text, places, kind.name);
            }
        }
        let places = self.known.map(|known| known.find_in(text)).unwrap_or_default();
        self.replace(text, places, "secret");
    }

    fn redact_encoded(&mut self, text: &mut String) {
        if !self.decodes_to_secret(text, |_| true) {
            return;
        }
        let runs = ENCODED.find_iter(text.as_bytes()).map(|run| run.range());
        let places =
            runs.filter(|run| self.decodes_to_secret(&text[run.clone()], |_| true)).collect();
        self.replace(text, places, "secret");
        // It is spread over several words, as in a hex dump. A guess at a password is not worth the whole text.
        if self.decodes_to_secret(text, |kind| kind != "password") {
            *text = self.mark("secret");
        }
    }

    fn decodes_to_secret(&mut self, text: &str, counts: fn(&str) -> bool) -> bool {
        let mut inner = Self { secrets: true, known: self.known, ..Self::default() };
        let is_found = any_decoding(text, &mut |reading| {
            if !std::ptr::eq(reading, text) {
                inner.redact_secrets(&mut reading.into());
            }
            inner.found.keys().any(|kind| counts(kind))
        });
        self.values.append(&mut inner.values);
        is_found
    }

    /// `places` are in order, and apart.
    fn replace(&mut self, text: &mut String, places: Vec<Range<usize>>, kind: &'static str) {
        let (mut clean, mut done) = (String::new(), 0);
        for place in places {
            clean.extend([&text[done..place.start], &self.mark(kind)]);
            done = place.end;
        }
        if done > 0 {
            *text = clean + &text[done..];
        }
    }

    /// Redacts each name and string in `value`, and the value of a member that is named as a secret.
    pub(crate) fn redact_json(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(members) => {
                let has_media = members.contains_key("mimeType");
                // As in `{"name": "DB_PASSWORD", "value": "…"}`.
                let label = ["name", "key"].iter().find_map(|name| members.get(*name)?.as_str());
                let has_secret_value = label.is_some_and(names_secret);
                for (mut name, mut value) in std::mem::take(members) {
                    let is_secret = names_secret(&name) || (has_secret_value && name == "value");
                    let is_file = has_media && matches!(&*name, "data" | "blob");
                    match value.as_str() {
                        // A mark within base64 would ruin the file.
                        Some(text) if is_file && let Ok(file) = STANDARD.decode(text) => {
                            if let Ok(mut text) = String::from_utf8(file) {
                                self.redact(&mut text);
                                value = STANDARD.encode(text).into();
                            }
                        }
                        Some(text)
                            if self.secrets
                                && is_secret
                                && (is_password(text) || (self.is_strict && is_word(text))) =>
                        {
                            self.values.push(text.into());
                            value = self.mark("password").into()
                        }
                        None if self.is_strict && is_secret && value.is_number() => {
                            value = self.mark("password").into()
                        }
                        _ => self.redact_json(&mut value),
                    }
                    self.redact(&mut name);
                    // Two addresses become one mark, and neither entry may be lost.
                    if members.contains_key(&name) {
                        name = format!("{name} {}", members.len());
                    }
                    members.insert(name, value);
                }
            }
            _ => {}
        }
    }

    fn mark(&mut self, kind: &'static str) -> String {
        *self.found.entry(kind).or_default() += 1;
        format!("{REDACTED}{kind}]")
    }
}

/// Whether a member, a variable or an option of this name holds a secret.
pub(crate) fn names_secret(name: &str) -> bool {
    NAMES_SECRET.is_match(name.as_bytes()) && !NAMES_CURSOR.is_match(name.as_bytes())
}

fn is_placeholder(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    text.starts_with(['$', '<', '{', '%', '['])
        || ["password", "pass", "secret", "token"].contains(&&*lower)
        || ["your", "xxx", "***", "..."].iter().any(|hint| lower.contains(hint))
}

/// A value that says where the secret is, or how it is made.
fn is_reference(text: &str) -> bool {
    text.starts_with(['/', '.', '~', '`'])
        || text.contains("$(")
        || text.contains("${")
        || text.ends_with(')')
        || is_file_name(text)
}

/// Such as `keys/2026.priv`, or a key's source such as `vault:team/docs`.
fn is_file_name(text: &str) -> bool {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\A(?:[\w./~-]+\.(?:pem|priv|key|json|txt|p12)\z|(?:env|vault|command|pkcs11|file):)",
        )
    });
    FILE.is_match(text.as_bytes())
}

/// Several words run together, as in `Uint8Array` or `oauth2_token`. Out of quotes, that is code.
fn is_identifier(text: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\A_?(?:[A-Z]{0,4}[a-z]{1,15}\d{0,5}(?:[A-Z][a-z]{2,15}\d{0,3}|_[a-z]{1,15}\d{0,3})+|[A-Z]+\d*(?:_[A-Z]+\d*)+)\z",
        )
    });
    WORDS.is_match(text.as_bytes())
}

fn is_word(text: &str) -> bool {
    (1..=256).contains(&text.len()) && !text.contains('\n') && !text.starts_with(REDACTED)
}

/// A name in code, such as `read_token` or `Optional`, has no digit or sign.
fn is_password(text: &str) -> bool {
    let is_constant =
        is_identifier(text) && text.starts_with(char::is_uppercase) && text.contains('_');
    text.len() >= 8
        && !is_placeholder(text)
        && !is_file_name(text)
        && !is_constant
        && text.contains(|c: char| c.is_ascii_digit() || "!@#%^+".contains(c))
}

/// Not `git@github.com`, nor `logo@2x.png`.
fn is_email(text: &str) -> bool {
    !text.starts_with("git@")
        && ![".png", ".jpg", ".svg", ".gif", ".js", ".css"]
            .iter()
            .any(|extension| text.ends_with(extension))
}

fn digits(text: &str) -> impl DoubleEndedIterator<Item = u32> {
    text.chars().filter_map(|c| c.to_digit(10))
}

fn passes_luhn(text: &str) -> bool {
    let weighed =
        digits(text).rev().zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    weighed.map(|product| product / 10 + product % 10).sum::<u32>().is_multiple_of(10)
}

fn is_iban(text: &str) -> bool {
    let values = text[4..].chars().chain(text[..4].chars()).filter_map(|c| c.to_digit(36));
    values.fold(0, |rest, value| (rest * if value > 9 { 100 } else { 10 } + value) % 97) == 1
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redacted(text: &str) -> String {
        let mut text = text.to_owned();
        Redactor::of_all_kinds().redact(&mut text);
        text
    }

    #[test]
    fn each_kind_is_replaced_where_it_stands() {
        let github = format!("ghp_{}", "a1".repeat(18));
        for (before, found, after, kind) in [
            (
                "é ",
                "-----BEGIN PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAA\nAA==\n-----END PRIVATE KEY-----",
                " é",
                "private_key",
            ),
            (
                "",
                "-----BEGIN EC PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAA\nBBBBBBBBBBBBBBBBBBBB",
                "",
                "private_key",
            ),
            ("token=", &*github, ".", "token"),
            ("postgres://app:", "hunter", "@db/x", "password"),
            ("+MAIL_PASS=", "swordfish", "\r\n", "password"),
            ("sent ", "Z2hwX2ExYTFhMWExYTFhMWExYTFhMWExYTFhMWExYTFhMWExYTFhMQ==", " on", "secret"),
            ("DB_PASSWORD=", "hunter2hunter2", "\nA=b", "password"),
            ("{\"apiKey\": \"", "k9-ü-0123456", "\"}", "password"),
            ("Authorization: Bearer ", "abcdefabcdef1234", "", "password"),
            ("<", "ada.l+x@mail.example.org", ">", "email"),
            ("card ", "4111 1111 1111 1111", ".", "card"),
            ("to ", "GB82 WEST 1234 5698 7654 32", ".", "iban"),
            ("ssn ", "078-05-1120", "", "ssn"),
            ("call ", "+44 20 7946 0958", ".", "phone"),
            ("call ", "(415) 555-0132", ".", "phone"),
        ] {
            assert_eq!(
                redacted(&format!("{before}{found}{after}")),
                format!("{before}[REDACTED:{kind}]{after}")
            );
        }
    }

    #[test]
    fn code_and_near_misses_are_left() {
        let text = "token = read_token(); password: Optional[str]; API_KEY=${KEY1234}; git@github.com:a/b \
            4111 1111 1111 1112, 0.4111111111111111, GB83 WEST 1234 5698 7654 32, next_page_token=abc123abc123 2026-01-02 \
            privateKey: Uint8Array | string; private_key: Ed25519PrivateKey\n token=oauth2_token, private_key = \"keys/2026.priv\"";
        assert_eq!(redacted(text), text);
    }

    #[test]
    fn structure_is_kept_and_no_entry_is_lost() {
        let mut value = json!({"a@b.org": 1, "c@d.org": [{"password": "hunter 2 hunter"}]});
        Redactor::of_all_kinds().redact_json(&mut value);
        let expected = json!({"[REDACTED:email]": 1, "[REDACTED:email] 1": [{"password": "[REDACTED:password]"}]});
        assert_eq!(value, expected);
    }
}
