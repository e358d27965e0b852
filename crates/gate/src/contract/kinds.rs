//! The types of arguments.

use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;
use regex::Regex;
use serde::Deserialize;
use serde::de::value::StrDeserializer;
use serde_json::{Number, Value};

use super::manifest::{self, Bounds, Project};
use super::template::text;

/// No shell ever sees a value. The format refuses these all the same, for the programs that start one.
const METACHARACTERS: &str = ";|&$`(){}[]<>!";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    String,
    RegexMatch,
    Integer,
    Number,
    Port,
    Boolean,
    Enum,
    ScopeTarget,
    Url,
    Path,
    IpAddress,
    Cidr,
    CredentialFile,
    Duration,
    MsfOptions,
}

pub(super) struct Argument {
    pub name: String,
    pub kind: Kind,
    pub position: i64,
    pub required: bool,
    pub description: String,
    pub default: Option<Value>,
    pub bounds: Bounds,
    pub scope_check: bool,
    pub blocks_internal: bool,
    pub allows_leading_dash: bool,
    refuses_whitespace: bool,
    pub clamp: bool,
    pattern: Option<Regex>,
    schemes: Vec<String>,
}

/// What is wrong, to follow the argument's name.
type Checked<T> = Result<T, String>;

fn require(holds: bool, otherwise: &str) -> Checked<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl Argument {
    pub fn new(name: &str, given: &manifest::Argument, project: &Project) -> Checked<Self> {
        let is_name =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        require(
            is_name && name.starts_with(char::is_alphabetic),
            "a name is a letter, and then letters, digits, _ and -",
        )?;
        let custom = project.types.get(&given.kind);
        let (own, overrides) =
            (given.bounds(), custom.map(|custom| custom.bounds.clone()).unwrap_or_default());
        let bounds = Bounds {
            allowed: overrides.allowed.or(own.allowed),
            pattern: overrides.pattern.or(own.pattern),
            min: overrides.min.or(own.min),
            max: overrides.max.or(own.max),
            min_float: overrides.min_float.or(own.min_float),
            max_float: overrides.max_float.or(own.max_float),
        };
        let base = custom.map_or(&given.kind, |custom| &custom.base).as_str();
        let read =
            |name: &str| Kind::deserialize(StrDeserializer::<serde::de::value::Error>::new(name));
        let kind = read(base).map_err(|error| format!("type is an {error}"))?;
        require(
            custom.is_none() || read(&given.kind).is_err(),
            "toolclad.toml gives its built-in type another meaning",
        )?;
        require(
            kind != Kind::Enum || bounds.allowed.iter().flatten().count() > 0,
            "an enum needs allowed",
        )?;
        require(
            kind != Kind::RegexMatch || bounds.pattern.is_some(),
            "regex_match needs a pattern",
        )?;
        // It must be sound alone, or a stray `)` could close the group and escape the anchors.
        let anchored = |pattern: &str| {
            Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
        };
        let pattern = bounds.pattern.as_deref().map(anchored).transpose();
        let mut argument = Self {
            name: name.into(),
            position: given.position,
            required: given.required,
            description: given.description.clone(),
            default: None,
            scope_check: given.scope_check,
            blocks_internal: given.block_internal,
            allows_leading_dash: given.allow_leading_dash,
            refuses_whitespace: given.allow_whitespace == Some(false),
            clamp: given.clamp,
            schemes: given.schemes.clone(),
            pattern: pattern.map_err(|error| {
                format!(
                    "pattern is invalid: {}",
                    error.to_string().lines().last().unwrap_or_default()
                )
            })?,
            kind,
            bounds,
        };
        let (whole, real) = (argument.integer_range(), argument.float_range());
        require(whole.0 <= whole.1 && real.0 <= real.1, "its least value is above its greatest")?;
        // The author's own value stands even if it breaks the type, as a port of 0 for none does.
        let default = given.default.as_ref().filter(|value| *value != "");
        argument.default =
            default.map(|value| argument.typed(&text(value)).unwrap_or_else(|_| value.clone()));
        Ok(argument)
    }

    pub fn is_target(&self) -> bool {
        self.kind == Kind::ScopeTarget
    }

    /// Whether its value is an address, a range, a host or a URL.
    pub fn is_address(&self) -> bool {
        matches!(self.kind, Kind::ScopeTarget | Kind::Url | Kind::IpAddress | Kind::Cidr)
    }

    /// Whether its value can be text of the agent's choosing.
    pub fn is_free_text(&self) -> bool {
        use Kind::{CredentialFile, MsfOptions, Path, RegexMatch, String, Url};
        matches!(self.kind, String | RegexMatch | Url | Path | CredentialFile | MsfOptions)
            && self.bounds.allowed.is_none()
    }

    pub fn integer_range(&self) -> (i64, i64) {
        let (least, most) =
            if self.kind == Kind::Port { (1, 65_535) } else { (i64::MIN, i64::MAX) };
        let whole = |bound: &Option<Number>, round: fn(f64) -> f64| {
            bound.as_ref().and_then(|number| {
                number.as_i64().or(number.as_f64().map(|real| round(real) as i64))
            })
        };
        let Bounds { min, max, .. } = &self.bounds;
        (
            whole(min, f64::ceil).unwrap_or(least).max(least),
            whole(max, f64::floor).unwrap_or(most).min(most),
        )
    }

    pub fn float_range(&self) -> (f64, f64) {
        let Bounds { min, max, min_float, max_float, .. } = &self.bounds;
        (
            min_float.or(min.as_ref().and_then(Number::as_f64)).unwrap_or(f64::MIN),
            max_float.or(max.as_ref().and_then(Number::as_f64)).unwrap_or(f64::MAX),
        )
    }

    pub fn check(&self, given: Option<&Value>) -> Checked<Option<Value>> {
        match given.filter(|value| !value.is_null()) {
            None if self.required && self.default.is_none() => Err("is required".into()),
            None => Ok(self.default.clone()),
            Some(Value::Array(_) | Value::Object(_)) => Err("must be a single value".into()),
            Some(value) if Some(text(value)) == self.default.as_ref().map(text) => {
                Ok(self.default.clone())
            }
            Some(value) => self.typed(&text(value)).map(Some),
        }
    }

    fn typed(&self, given: &str) -> Checked<Value> {
        let text = if self.is_address() { given } else { given.trim() };
        require(
            !(self.refuses_whitespace && text.contains(char::is_whitespace)),
            "cannot hold white space",
        )?;
        if let Some(allowed) =
            self.bounds.allowed.as_ref().filter(|all| !all.iter().any(|choice| choice == text))
        {
            return Err(format!("must be one of {}", allowed.join(", ")));
        }
        if let Some(pattern) = self.pattern.as_ref().filter(|regex| !regex.is_match(text)) {
            return Err(format!("must match {pattern}"));
        }
        match self.kind {
            Kind::Integer | Kind::Port => {
                let number = text.parse().map_err(|_| "must be a whole number of 64 bits")?;
                return self.within(number, self.integer_range()).map(Value::from);
            }
            Kind::Number => {
                let number = text
                    .parse()
                    .ok()
                    .filter(|number: &f64| number.is_finite())
                    .ok_or("must be a finite number")?;
                return self.within(number, self.float_range()).map(Value::from);
            }
            Kind::Boolean => {
                return text
                    .parse::<bool>()
                    .map(Value::from)
                    .map_err(|_| "must be true or false".into());
            }
            Kind::Enum => {}
            Kind::String | Kind::RegexMatch => check_characters(text)?,
            Kind::ScopeTarget => require(
                is_address_or_range(text) || is_host(text),
                "must be one IP address, range or host name",
            )?,
            Kind::Url => self.check_url(text)?,
            Kind::Path => check_path(text)?,
            Kind::CredentialFile => check_path(text)
                .and(require(Path::new(text).is_file(), "must be a file that exists"))?,
            Kind::IpAddress => require(text.parse::<IpAddr>().is_ok(), "must be an IP address")?,
            Kind::Cidr => require(
                text.contains('/') && is_address_or_range(text),
                "must be a range such as 10.0.0.0/8",
            )?,
            Kind::Duration => {
                require(is_duration(text), "must be a number of seconds, or a time such as 1h30m")?
            }
            Kind::MsfOptions => text
                .split(';')
                .map(str::trim)
                .filter(|option| !option.is_empty())
                .try_for_each(check_option)?,
        }
        Ok(text.into())
    }

    fn within<T: Copy + PartialOrd + Into<Value>>(
        &self,
        number: T,
        (least, most): (T, T),
    ) -> Checked<T> {
        let (bound, side) = match () {
            () if number < least => (least, "least"),
            () if number > most => (most, "most"),
            () => return Ok(number),
        };
        if self.clamp {
            Ok(bound)
        } else {
            Err(format!("must be at {side} {}", text(&bound.into())))
        }
    }

    fn check_url(&self, text: &str) -> Checked<()> {
        check_characters(text)?;
        let (scheme, rest) = text.split_once("://").ok_or("must be a URL")?;
        let schemes = if self.schemes.is_empty() {
            &["http".into(), "https".into()][..]
        } else {
            &self.schemes
        };
        require(
            schemes.iter().any(|known| known == scheme),
            &format!("must start with {}://", schemes.join(":// or ")),
        )?;
        // With a user's name or a backslash, two parsers can find two hosts.
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let (host, port) = authority.split_once(':').unwrap_or((authority, "1"));
        let is_valid =
            is_host(host) && port.parse::<u16>().is_ok() && !text.contains(char::is_whitespace);
        require(is_valid, "must be a URL with a plain host, and no user or space")
    }
}

fn check_characters(text: &str) -> Checked<()> {
    match text.chars().find(|&c| METACHARACTERS.contains(c) || (c.is_control() && c != '\t')) {
        Some(c) => Err(format!("cannot hold {c:?}")),
        None => Ok(()),
    }
}

fn check_path(text: &str) -> Checked<()> {
    check_characters(text)?;
    let is_rooted = text.starts_with(['/', '\\', '~']) || text.chars().nth(1) == Some(':');
    let has_parent_step = text.split(['/', '\\']).any(|name| name.trim() == "..");
    require(
        !text.is_empty() && !is_rooted && !has_parent_step,
        "must be a relative path with no ..",
    )
}

fn check_option(option: &str) -> Checked<()> {
    let (key, value) = option.split_once(' ').unwrap_or_default();
    let is_key =
        key.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    require(
        is_key && key.starts_with(char::is_alphabetic),
        "must be KEY value pairs, with ; between them",
    )?;
    check_characters(value)
}

/// `010.0.0.1` is octal to some programs, and decimal to others.
pub(super) fn range(text: &str) -> Option<IpNet> {
    let address: IpAddr = text.split('/').next()?.parse().ok()?;
    if text.contains('/') { text.parse().ok() } else { Some(address.into()) }
}

fn is_address_or_range(text: &str) -> bool {
    range(text).is_some()
}

pub(super) fn is_host(text: &str) -> bool {
    let is_label = |label: &str| {
        let has_valid_bytes =
            label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let is_encoded = label.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("xn--"));
        (1..=63).contains(&label.len())
            && has_valid_bytes
            && !is_encoded
            && label.trim_matches('-') == label
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_duration(text: &str) -> bool {
    let mut rest = text;
    for unit in ["h", "m", "s", "ms"] {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let word = &after[..after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len())];
        if after.len() < rest.len() && word == unit {
            rest = &after[unit.len()..];
        }
    }
    !text.is_empty() && (rest.is_empty() || text.bytes().all(|byte| byte.is_ascii_digit()))
}
