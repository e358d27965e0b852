//! Connection strings, as libpq reads them. No error here repeats one, since it may hold a password.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::Read;

use percent_encoding::percent_decode_str;
use pinproof_store::net::{CONNECT_TIMEOUT, CertificateCheck, TlsVerifier};
use pinproof_store::{Access, Error};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const MAX_PEM_BYTES: u64 = 4 << 20;

/// libpq's variables, for what the string leaves out.
const VARIABLES: [(&str, &str); 9] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("options", "PGOPTIONS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

type Settings = BTreeMap<String, String>;

/// Where to connect, and how.
pub(crate) struct Dsn {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// With the password, wherever it came from.
    pub access: Access,
}

impl Dsn {
    pub fn parse(text: &str, access: &Access) -> Result<Self, Error> {
        let settings = match text.trim().split_once("://") {
            Some((scheme, rest)) if !scheme.contains('=') => from_url(rest),
            _ => from_keywords(text),
        };
        let mut settings =
            settings.ok_or_else(|| invalid("is neither a URL nor keyword=value pairs"))?;
        settings.retain(|_, value| !value.is_empty());
        for (key, value) in VARIABLES.map(|(key, name)| (key, env::var(name).unwrap_or_default())) {
            if !value.is_empty() {
                settings.entry(key.into()).or_insert(value);
            }
        }
        let access = settings.remove("password").into_iter().fold(access.clone(), Access::secret);
        let [mode, root, certificate, key] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|key| settings.remove(key));
        // We always use UTF-8 and never GSS, so these settings change nothing.
        settings.retain(|key, value| {
            key != "client_encoding" && (key != "gssencmode" || value == "require")
        });
        // A peer that has gone is noticed within minutes, and not after hours.
        for (key, value) in [("keepalives_idle", "30"), ("keepalives_interval", "10")] {
            settings.entry(key.into()).or_insert(value.into());
        }
        let mut config = to_config(settings)?;

        let roots = Roots::find(root, &access)?;
        let remote = hosts(&config).into_iter().find(|host| !access.allows_clear_text_to(host));
        let (mode, certificate_check) = roots.policy(mode.as_deref(), remote.is_some())?;
        config.ssl_mode(mode);
        let host = remote.as_deref().unwrap_or("localhost");
        if let Some(password) = access.expose_to(
            host,
            mode == SslMode::Require,
            "leave out sslmode, or use verify-full",
        )? {
            config.password(password);
        }
        let key = key.or_else(|| certificate.as_ref().and_then(|_| default_file("postgresql.key")));
        let certificate =
            certificate.or_else(|| key.as_ref().and_then(|_| default_file("postgresql.crt")));
        let identity = match (certificate, key) {
            (Some(certificate), Some(key)) => Some((read(certificate)?, read(key)?)),
            (None, None) => {
                match default_file("postgresql.crt").zip(default_file("postgresql.key")) {
                    Some((certificate, key)) if mode != SslMode::Disable => {
                        Some((read(certificate)?, read(key)?))
                    }
                    _ => None,
                }
            }
            _ => return Err(invalid("must have both sslcert and sslkey, or neither")),
        };
        let identity = identity.as_ref().map(|(certificate, key)| (&certificate[..], &key[..]));
        let tls = MakeRustlsConnect::new(
            TlsVerifier::like_libpq(roots.pem(), certificate_check)?.client(identity)?,
        );
        Ok(Self { config, tls, access })
    }
}

/// The authorities that a server's certificate is checked against.
enum Roots {
    None,
    System,
    /// In `sslrootcert` or in our own settings.
    Named(Vec<u8>),
    /// In `~/.postgresql/root.crt`.
    Default(Vec<u8>),
}

impl Roots {
    fn find(sslrootcert: Option<String>, access: &Access) -> Result<Self, Error> {
        Ok(match (sslrootcert, access.custom_authorities()) {
            (Some(word), _) if word == "system" => Self::System,
            (Some(path), _) => Self::Named(read(path)?),
            (None, Some(pem)) => Self::Named(pem.into()),
            (None, None) => {
                default_file("root.crt").map(read).transpose()?.map_or(Self::None, Self::Default)
            }
        })
    }

    fn pem(&self) -> Option<&[u8]> {
        match self {
            Self::Named(pem) | Self::Default(pem) => Some(pem),
            Self::None | Self::System => None,
        }
    }

    /// What `sslmode` means to libpq. With no mode, libpq would check nothing, even beyond loopback.
    fn policy(
        &self,
        sslmode: Option<&str>,
        is_remote: bool,
    ) -> Result<(SslMode, CertificateCheck), Error> {
        use CertificateCheck::{Full, IssuerOnly, Unchecked};
        Ok(match (sslmode, self) {
            (None, Self::None | Self::Default(_)) if !is_remote => (SslMode::Prefer, Unchecked),
            (Some("verify-ca" | "verify-full"), Self::None) => {
                return Err(invalid(
                    "has an sslmode that checks the certificate, and no authority to check it against; \
                     give sslrootcert=FILE or sslrootcert=system, or save ~/.postgresql/root.crt",
                ));
            }
            (None | Some("verify-full"), _) => (SslMode::Require, Full),
            // Anyone can get a certificate from one of the system's authorities, for some name.
            (Some(_), Self::System) => {
                return Err(invalid("has sslrootcert=system, which needs sslmode=verify-full"));
            }
            (Some("disable"), _) => (SslMode::Disable, Unchecked),
            (Some("allow" | "prefer"), _) => (SslMode::Prefer, Unchecked),
            (Some("require"), Self::None) => (SslMode::Require, Unchecked),
            (Some("require" | "verify-ca"), _) => (SslMode::Require, IssuerOnly),
            (Some(_), _) => return Err(invalid("has an sslmode that PostgreSQL does not know")),
        })
    }
}

/// One of the files that libpq uses when a setting names none, if it is there.
fn default_file(name: &str) -> Option<String> {
    let path = env::home_dir()?.join(".postgresql").join(name);
    path.exists().then(|| path.to_string_lossy().into())
}

fn invalid(why: &str) -> Error {
    Error::invalid_setting(format!("the connection string {why}"))
}

fn read(path: String) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(&path).and_then(|file| file.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| Error::invalid_setting(format!("cannot read {path}: {error}")))?
        as u64
    {
        ..=MAX_PEM_BYTES => Ok(bytes),
        _ => Err(Error::invalid_setting(format!("{path} is over 4 MiB"))),
    }
}

fn to_config(settings: Settings) -> Result<Config, Error> {
    let pair = |(key, value): (&String, &String)| {
        format!("{key}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"))
    };
    for setting in &settings {
        let is_word = setting.0.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        if !is_word || pair(setting).parse::<Config>().is_err() {
            let name = if is_word { setting.0 } else { "one" };
            return Err(invalid(&format!(
                "has a setting that is unknown or has a bad value: {name}"
            )));
        }
    }
    let mut config: Config =
        settings.iter().map(pair).collect::<String>().parse().map_err(Error::store)?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        config.host("localhost");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    Ok(config)
}

/// What will be dialled, other than local sockets. Addresses take the place of names.
fn hosts(config: &Config) -> Vec<String> {
    let names = config.get_hosts().iter().filter_map(|host| match host {
        Host::Tcp(name) => Some(name.clone()),
        #[cfg(unix)]
        Host::Unix(_) => None,
    });
    match config.get_hostaddrs() {
        [] => names.collect(),
        addresses => addresses.iter().map(ToString::to_string).collect(),
    }
}

/// Reads `user:password@host:port,host:port/dbname?key=value`, all of which is optional.
fn from_url(rest: &str) -> Option<Settings> {
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    // A slash in a password, unescaped, would have its other half taken for the database's name.
    if database.contains('@') {
        return None;
    }
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = (servers.split(','))
        .map(|server| {
            server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""))
        })
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let options = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let pairs = parts.into_iter().map(Some).chain(options);
    pairs.map(|pair| Some((decode(pair?.0)?, decode(pair?.1)?))).collect()
}

/// Reads `host=db user = 'a b'`, where a backslash escapes any character.
fn from_keywords(mut text: &str) -> Option<Settings> {
    let mut settings = Settings::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let is_quoted = rest.trim_start().starts_with('\'');
        let (mut chars, mut value) =
            (rest.trim_start()[usize::from(is_quoted)..].chars(), String::new());
        loop {
            match chars.next() {
                Some('\\') => value.push(chars.next()?),
                Some('\'') if is_quoted => break,
                Some(c) if is_quoted || !c.is_whitespace() => value.push(c),
                None if is_quoted => return None,
                _ => break,
            }
        }
        settings.insert(key.trim().into(), value);
        text = chars.as_str();
    }
    Some(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Dsn::parse(text, &Access::new()).map(|dsn| dsn.config).map_err(|error| error.to_string())
    }

    #[test]
    fn a_url_and_keywords_say_the_same() {
        let url =
            parse("postgresql+psycopg://a%20b:p%27%5C%40@[::1]:6543/d?application_name=x").unwrap();
        let keywords =
            parse(r"host=::1 port = 6543 user='a b' password='p\'\\@' dbname=d application_name=x");
        assert_eq!(url, keywords.unwrap());
        assert_eq!((url.get_user(), url.get_password()), (Some("a b"), Some(&br"p'\@"[..])));
    }

    #[test]
    fn a_password_is_not_sent_in_clear_beyond_loopback() {
        for text in [
            "postgresql://u:hunter2@db.test/d?sslmode=disable",
            "postgresql://u:hunter2@db.test/d?sslmode=prefer",
            "postgresql://u:hunter2@localhost,db.test/d?sslmode=allow",
            "postgresql://u@localhost/d?host=db.test&password=hunter2&sslmode=disable",
            "host=localhost hostaddr=192.0.2.1 password=hunter2 sslmode=prefer",
        ] {
            let refusal = parse(text).unwrap_err();
            assert!(refusal.contains("in clear") && !refusal.contains("hunter2"), "{refusal}");
        }
        let mode = |text| parse(text).unwrap().get_ssl_mode();
        assert_eq!(mode("postgresql://u:hunter2@db.test/d"), SslMode::Require);
        assert_eq!(mode("postgresql://u:hunter2@127.0.0.1/d"), SslMode::Prefer);
    }

    #[test]
    fn a_refusal_does_not_repeat_a_password() {
        for text in [
            "postgresql://u:hunter2/x@db.test/d",
            "postgresql://u:hunter2?x@db.test/d",
            "postgresql://u:hunter2",
            "password='hunter2",
            "password=a hunter2 user=u",
        ] {
            assert!(!parse(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
