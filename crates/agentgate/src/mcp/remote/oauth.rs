//! Signs the user in to a remote server, with the OAuth client of the official Rust SDK.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use axum::Router;
use axum::extract::RawQuery;
use axum::routing::get;
use pinproof_cli::listener::{self, Limits};
use pinproof_cli::output::note;
use pinproof_core::encoding::Digest;
use pinproof_gate::{Gate, Home};
use pinproof_io::fs::{self, Permissions};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, OAuthClientConfig, StoredCredentials,
    WWWAuthenticateParams,
};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, mpsc};
use url::Url;

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_FILE_BYTES: usize = 1 << 20;
const SECRET_VARIABLE: &str = "AGENTGATE_OAUTH_CLIENT_SECRET";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "A remote server")]
pub struct OAuthArgs {
    /// The OAuth client to sign in as, with any secret in $AGENTGATE_OAUTH_CLIENT_SECRET [default: one that the gate registers]
    #[arg(long, value_name = "ID")]
    oauth_client_id: Option<String>,
    /// The port of the redirect URI, http://127.0.0.1:PORT/callback [default: any]
    #[arg(long, value_name = "PORT", default_value = "0", hide_default_value = true)]
    oauth_port: u16,
}

pub struct OAuth {
    url: Url,
    args: OAuthArgs,
    store: FileStore,
    /// It is told of each token, which is a secret like any other.
    gate: Option<Gate>,
    manager: Mutex<Option<AuthorizationManager>>,
}

impl OAuth {
    pub fn new(url: Url, args: OAuthArgs, home: &Home, gate: Option<Gate>) -> Self {
        let name = hex::encode(&Digest::of(url.as_str().as_bytes()).as_bytes()[..16]);
        let store = FileStore(home.path().join("oauth").join(name).with_extension("json"));
        // The SDK builds its HTTP client with the process's default.
        let _ = std::sync::Arc::unwrap_or_clone(pinproof_io::tls::provider()).install_default();
        Self { url, args, store, gate, manager: Mutex::default() }
    }

    /// The stored token, refreshed if it is about to expire.
    pub async fn token(&self) -> Option<String> {
        let mut manager = self.manager.lock().await;
        if manager.is_none() && self.store.0.exists() {
            *manager = self.resume().await.ok();
        }
        let token = manager.as_ref()?.get_access_token().await.ok()?;
        self.gate.iter().try_for_each(|gate| gate.remember_secret(&token)).ok().map(|()| token)
    }

    /// Gets another token than `refused`, after the server has answered it with `challenge`.
    pub async fn authorize(&self, challenge: &str, refused: Option<String>) -> Result<()> {
        let mut manager = self.manager.lock().await;
        let (demand, mut scopes) = (WWWAuthenticateParams::parse(challenge, &self.url), Vec::new());
        if let Some(known) = &*manager {
            let is_new = known.get_access_token().await.is_ok_and(|token| Some(token) != refused);
            if is_new || (!demand.is_insufficient_scope() && known.refresh_token().await.is_ok()) {
                return Ok(());
            }
            scopes =
                self.store.load().await?.map(|stored| stored.granted_scopes).unwrap_or_default();
        }
        scopes.extend(
            demand.scope.iter().flat_map(|scope| scope.split_whitespace()).map(String::from),
        );
        scopes.sort();
        scopes.dedup();
        *manager =
            Some(self.sign_in(Some(challenge).filter(|text| !text.is_empty()), scopes).await?);
        Ok(())
    }

    pub async fn forget(&self) -> Result<()> {
        Ok(self.store.clear().await?)
    }

    async fn new_manager(&self) -> Result<AuthorizationManager> {
        let mut manager = AuthorizationManager::new(self.url.clone()).await?;
        manager.set_credential_store(self.store.clone());
        Ok(manager)
    }

    async fn resume(&self) -> Result<AuthorizationManager> {
        let mut manager = self.new_manager().await?;
        ensure!(manager.initialize_from_store().await?, "no token is stored");
        if let Some((id, secret)) =
            self.args.oauth_client_id.as_ref().zip(std::env::var(SECRET_VARIABLE).ok())
        {
            manager.configure_client(
                OAuthClientConfig::new(id, self.url.as_str()).with_client_secret(secret),
            )?;
        }
        Ok(manager)
    }

    /// Sends the user to the authorization server in a browser, and waits for them to come back.
    pub async fn sign_in(
        &self,
        challenge: Option<&str>,
        scopes: Vec<String>,
    ) -> Result<AuthorizationManager> {
        let mut manager = self.new_manager().await?;
        manager.set_metadata(manager.resolve_metadata_from_challenge(challenge).await?.metadata);
        let socket = TcpListener::bind(("127.0.0.1", self.args.oauth_port))
            .await
            .context("cannot listen for the browser")?;
        let redirect = format!("http://{}/callback", socket.local_addr()?);
        let mut request =
            AuthorizationRequest::new(&redirect).with_client_name("agentgate").with_scopes(scopes);
        request.client_id = self.args.oauth_client_id.clone();
        request.client_secret =
            std::env::var(SECRET_VARIABLE).ok().filter(|_| request.client_id.is_some());
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, why)| why)?;
        let address =
            super::parse_url(&session.auth_url).context("the authorization server is refused")?;
        let state = address
            .query_pairs()
            .find(|(name, _)| name == "state")
            .context("the request has no state")?
            .1
            .into_owned();

        let (callbacks, mut arrivals) = mpsc::channel(1);
        let callback = async move |RawQuery(query): RawQuery| {
            // Any page can send a browser here, and must not end the wait.
            let is_ours = |query: &String| {
                url::form_urlencoded::parse(query.as_bytes())
                    .any(|(name, value)| name == "state" && value == state)
            };
            match query.filter(is_ours).map(|query| callbacks.try_send(query)) {
                Some(_) => "agentgate has the answer. You can close this page.",
                None => "agentgate did not ask for this.",
            }
        };
        let server = tokio::spawn(listener::serve(
            socket,
            None,
            Router::new().route("/callback", get(callback)),
            Limits::CREDENTIALS,
            std::future::pending(),
        ));
        open_browser(&address);
        let query = tokio::time::timeout(SIGN_IN_TIMEOUT, arrivals.recv()).await.ok().flatten();
        let outcome = match query {
            Some(query) => session
                .handle_callback_url(&format!("{redirect}?{query}"))
                .await
                .map(drop)
                .map_err(Into::into),
            None => {
                Err(anyhow::anyhow!("nobody signed in; `agentgate login` does it in a terminal"))
            }
        };
        server.abort();
        outcome.map(|()| session.auth_manager)
    }
}

fn open_browser(address: &Url) {
    note(format_args!("agentgate: sign in at {address}"));
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser =
        tokio::process::Command::new(std::env::var_os("BROWSER").unwrap_or(usual.into()));
    // The gate's own streams carry MCP. With no browser, the address has been printed.
    let _ = browser
        .arg(address.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}

/// One server's tokens, in a file of the gate's home.
#[derive(Clone)]
struct FileStore(PathBuf);

fn store_error(why: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(why.to_string())
}

#[async_trait]
impl CredentialStore for FileStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let file = fs::read_if_present(&self.0, MAX_FILE_BYTES).map_err(store_error)?;
        file.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(store_error)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        fs::create_private_folder(self.0.parent().unwrap_or(&self.0)).map_err(store_error)?;
        fs::replace(
            &self.0,
            &serde_json::to_vec(&credentials).map_err(store_error)?,
            Permissions::Private,
        )
        .map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        match std::fs::remove_file(&self.0) {
            Err(why) if why.kind() != std::io::ErrorKind::NotFound => Err(store_error(why)),
            _ => Ok(()),
        }
    }

    /// A refresh token can be used once, so two gates take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.0.with_extension("lock");
        let lock =
            tokio::task::spawn_blocking(move || fs::lock(&path)).await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(lock.map_err(store_error)?)))
    }
}
