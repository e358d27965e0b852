//! What a granted folder does not grant, unless it is named itself.

use std::path::{Path, PathBuf};

/// Where a user's keys, tokens, cookies and typed commands are, from the home folder.
const CREDENTIALS: &str = ".agentgate .agentpin .aws .azure .bash_history .cargo/credentials .cargo/credentials.toml \
    .claude .claude.json .codex .config/Claude .config/Code/User .config/chromium .config/gcloud .config/gh \
    .config/git/credentials .config/google-chrome .config/hub .config/op .config/rclone .cache/huggingface/token \
    .cursor/mcp.json .docker/config.json .gem/credentials .git-credentials .gnupg .kube .local/share/keyrings \
    .local/share/uv/credentials .m2/settings.xml .mcp-auth .mozilla .my.cnf .netrc .npmrc .oci .password-store \
    .pgpass .pki .pypirc .s3cfg .ssh .terraform.d/credentials.tfrc.json .vault-token .zsh_history";
/// They matter when the user is root, who owns them.
const SYSTEM_CREDENTIALS: &str = "/etc/gshadow /etc/gshadow- /etc/shadow /etc/shadow- /etc/ssh /etc/ssl/private /etc/pki/tls/private";
/// Git, a client or a shell runs what these say, outside the sandbox.
const STARTUP_FILES: &str = ".git/config .git/hooks .mcp.json .claude/settings.json .claude/settings.local.json \
    .cursor/mcp.json .vscode/mcp.json .vscode/tasks.json .envrc .gitconfig .bashrc .bash_profile .profile .zshrc \
    .zprofile .zshenv .config/autostart .config/systemd .config/fish .config/git";

pub(crate) fn credentials(home: Option<&Path>) -> Vec<PathBuf> {
    let own = home.into_iter().flat_map(|home| within(home, CREDENTIALS));
    own.chain(within(Path::new("/"), SYSTEM_CREDENTIALS)).collect()
}

pub(crate) fn startup_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    within(folder, STARTUP_FILES)
}

pub(crate) fn within(folder: &Path, names: &'static str) -> impl Iterator<Item = PathBuf> {
    names.split_whitespace().map(move |name| folder.join(name))
}
