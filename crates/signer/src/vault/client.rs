//! Calls to Vault's HTTP API, which block, and may come from any thread.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{env, iter, mem, process};

use pinproof_core::encoding::Printable;
use pinproof_io::tls::rustls::{ClientConfig, RootCertStore};
use pinproof_io::{fs, is_loopback, tls};
use reqwest::header::HeaderValue;
use reqwest::{Client, Request, StatusCode, Url, redirect};
use serde_json::Value;
use tokio::runtime::{self, Runtime};
use zeroize::Zeroizing;

use crate::external::{self, TIMEOUT_VARIABLE};
use crate::{Problem, passphrase};

pub const TOKEN_VARIABLE: &str = "VAULT_TOKEN";
pub const TOKEN_FILE_VARIABLE: &str = "VAULT_TOKEN_FILE";

const MAX_BYTES: usize = 4 << 20;
const TIMEOUT_SECONDS: u64 = 10;
/// The pause before each further try. Reading and signing change nothing, so both can be repeated.
const RETRY_MILLISECONDS: [u64; 3] = [0, 250, 1000];

pub struct Vault {
    address: Url,
    namespace: Option<HeaderValue>,
    token: Token,
    tls: ClientConfig,
    timeout: Duration,
    connection: Mutex<Option<Arc<Connection>>>,
}

enum Token {
    Fixed(Zeroizing<String>),
    /// Read for each call, since Vault Agent replaces it before it expires.
    File(PathBuf),
}

impl Vault {
    pub fn from_environment() -> Result<Self, Problem> {
        let address = address()?;
        let token = match (variable(TOKEN_VARIABLE)?, token_file()) {
            (Some(token), None) => Token::Fixed(token),
            (None, Some(path)) => Token::File(path),
            (Some(_), Some(_)) => {
                return Err(Problem::setting("both VAULT_TOKEN and VAULT_TOKEN_FILE are set"));
            }
            (None, None) => {
                return Err(Problem::SecretNeeded { noun: "token", variable: TOKEN_VARIABLE });
            }
        };
        let namespace = variable("VAULT_NAMESPACE")?;
        Ok(Self {
            namespace: namespace.map(|name| header(&name, "VAULT_NAMESPACE")).transpose()?,
            token,
            tls: tls_for(&address)?,
            timeout: external::timeout(TIMEOUT_SECONDS)?,
            connection: Mutex::new(None),
            address,
        })
    }

    /// The `data` of the answer to a GET, or to a POST if there is a `body`.
    pub fn call(&self, path: &str, body: Option<&Value>) -> Result<Value, Problem> {
        let token = match &self.token {
            Token::Fixed(token) => token.clone(),
            Token::File(file) => passphrase::first_line(file, TOKEN_FILE_VARIABLE)?,
        };
        let token = token.trim();
        let (status, bytes) = self.exchange(path, body, token)?;
        let mut answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match answer.get_mut("data").filter(|data| status.is_success() && data.is_object()) {
            Some(data) => Ok(data.take()),
            None => Err(refusal(path, status, &answer, token)),
        }
    }

    fn exchange(
        &self,
        path: &str,
        body: Option<&Value>,
        token: &str,
    ) -> Result<(StatusCode, Vec<u8>), Problem> {
        let connection = self.connection()?;
        let Some((client, runtime)) = &connection.parts else {
            return Err(Problem::vault("the connection to Vault is closed"));
        };
        let url = format!("{}/v1/{path}", self.address.as_str().trim_end_matches('/'));
        let mut request = match body {
            Some(body) => {
                client.post(url).header("Content-Type", "application/json").body(body.to_string())
            }
            None => client.get(url),
        };
        request = request.header("X-Vault-Token", header(token, "Vault's token")?);
        // Vault Agent and Vault Proxy can be set to require this.
        request = request.header("X-Vault-Request", "true");
        if let Some(namespace) = &self.namespace {
            request = request.header("X-Vault-Namespace", namespace.clone());
        }
        let request = request.build().map_err(|error| self.unreachable(&error))?;

        // The caller may be inside a runtime of its own, in which `block_on` would panic.
        let (client, (sender, receiver)) = (client.clone(), mpsc::channel());
        let task = runtime.spawn(async move {
            let _ = sender.send(send_with_retries(&client, request).await);
        });
        let outcome = receiver.recv_timeout(self.timeout).map_err(|_| {
            task.abort();
            Problem::vault(format!(
                "Vault gave no answer in {} s; {TIMEOUT_VARIABLE} sets the limit",
                self.timeout.as_secs()
            ))
        })?;
        outcome.map_err(|error| self.unreachable(&error))
    }

    fn connection(&self) -> Result<Arc<Connection>, Problem> {
        let mut kept = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(connection) = kept.as_ref().filter(|kept| kept.process == process::id()) {
            return Ok(Arc::clone(connection));
        }
        let mut client = Client::builder()
            .user_agent(concat!("pinproof/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.clone())
            // The token would follow a redirect to any host.
            .redirect(redirect::Policy::none());
        if self.address.host_str().is_some_and(is_loopback) {
            client = client.no_proxy();
        }
        let client = client.build().map_err(|error| self.unreachable(&error))?;
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("pinproof-vault")
            .enable_all()
            .build()
            .map_err(Problem::vault)?;
        let connection = Connection { process: process::id(), parts: Some((client, runtime)) };
        Ok(Arc::clone(kept.insert(Arc::new(connection))))
    }

    fn unreachable(&self, error: &reqwest::Error) -> Problem {
        let first: &(dyn Error + 'static) = error;
        let cause = iter::successors(Some(first), |&error| error.source()).last().unwrap_or(first);
        let advice = match tls::cause(first) {
            Some(_) => "; VAULT_CACERT names the authority to trust",
            None => "",
        };
        let origin = self.address.origin().ascii_serialization();
        Problem::vault(format!("cannot reach Vault at {origin}: {cause}{advice}"))
    }
}

/// Open sockets, and the thread that serves them. A fork copies the first and not the second.
struct Connection {
    process: u32,
    parts: Option<(Client, Runtime)>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        match self.parts.take() {
            // A plain drop waits for the thread, which panics inside another runtime.
            Some((_, runtime)) if self.process == process::id() => runtime.shutdown_background(),
            // These are the parent's, and closing them here would disturb it.
            inherited => mem::forget(inherited),
        }
    }
}

async fn send_with_retries(
    client: &Client,
    request: Request,
) -> reqwest::Result<(StatusCode, Vec<u8>)> {
    for pause in RETRY_MILLISECONDS {
        let Some(copy) = request.try_clone() else { break };
        let outcome = send(client, copy).await;
        let is_transient = match &outcome {
            // A replica lags, a quota is spent, or a leader is being elected.
            Ok((status, _)) => matches!(status.as_u16(), 412 | 429 | 502..=504),
            Err(error) => tls::cause(error).is_none(),
        };
        if !is_transient {
            return outcome;
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
    send(client, request).await
}

async fn send(client: &Client, request: Request) -> reqwest::Result<(StatusCode, Vec<u8>)> {
    let (mut response, mut body) = (client.execute(request).await?, Vec::new());
    while body.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok((response.status(), body))
}

fn refusal(path: &str, status: StatusCode, answer: &Value, token: &str) -> Problem {
    let errors = answer["errors"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // Whatever answers may quote the request.
    let said = errors.collect::<Vec<_>>().join(" ").replace(token, "[token]");
    let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
    let said = match said.is_empty() {
        true => String::new(),
        false => format!(" ({})", Printable::new(&said).cut(300)),
    };
    let advice = match status.as_u16() {
        200..=299 => ", with no data that can be read; check VAULT_ADDR",
        300..=399 => ", and no redirect is followed; set VAULT_ADDR to the active node",
        403 => "; the token has expired, or its policy does not allow this path",
        404 => "; there is no such key, or no such mount",
        _ => "",
    };
    Problem::vault(format!("Vault answered {} for {path}{said}{advice}", status.as_u16()))
}

/// There is no default, so that a token goes only where someone has said.
fn address() -> Result<Url, Problem> {
    let invalid = || Problem::setting("set VAULT_ADDR to Vault's address, as https://HOST:PORT");
    let url = Url::parse(&variable("VAULT_ADDR")?.ok_or_else(invalid)?).map_err(|_| invalid())?;
    let has_user = !url.username().is_empty() || url.password().is_some();
    if has_user || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid());
    }
    match url.scheme() {
        "https" => Ok(url),
        "http" if url.host_str().is_some_and(is_loopback) => Ok(url),
        "http" => Err(Problem::setting(
            "VAULT_ADDR must start with https://, since a token goes in clear only to loopback",
        )),
        _ => Err(invalid()),
    }
}

/// As in Vault's own client, `VAULT_CACERT` replaces the system's authorities.
fn tls_for(address: &Url) -> Result<ClientConfig, Problem> {
    let mut roots = RootCertStore::empty();
    if address.scheme() == "https" {
        let Some(path) = variable("VAULT_CACERT")? else {
            return tls::client(Vec::new()).map_err(Problem::vault);
        };
        let pem = fs::read(Path::new(path.as_str()), MAX_BYTES)
            .map_err(|error| Problem::Read("the file of VAULT_CACERT".into(), error))?;
        roots.add_parsable_certificates(tls::certificates(&pem).unwrap_or_default());
        if roots.is_empty() {
            return Err(Problem::setting("the file of VAULT_CACERT holds no certificate in PEM"));
        }
    }
    let builder = ClientConfig::builder_with_provider(tls::provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(Problem::vault)?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// The file that holds the token, if one is named.
pub fn token_file() -> Option<PathBuf> {
    let path = env::var_os(TOKEN_FILE_VARIABLE).filter(|path| !path.is_empty())?;
    Some(std::path::absolute(&path).unwrap_or_else(|_| path.into()))
}

/// `None` if it is not set, or is empty.
fn variable(name: &str) -> Result<Option<Zeroizing<String>>, Problem> {
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let text = value.into_string().map_err(|_| Problem::setting(format!("{name} is not UTF-8")))?;
    let text = Zeroizing::new(text);
    Ok((!text.trim().is_empty()).then(|| Zeroizing::new(text.trim().to_owned())))
}

fn header(value: &str, what: &str) -> Result<HeaderValue, Problem> {
    let header = HeaderValue::from_str(value).ok().filter(|header| !header.is_empty());
    let mut header = header
        .ok_or_else(|| Problem::setting(format!("{what} is blank, or has a control character")))?;
    header.set_sensitive(true);
    Ok(header)
}
