//! What a granted folder does not grant, unless it is named itself.

use std::path::{Path, PathBuf};

use crate::runtime::name_of;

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
const STARTUP_FILES: &str = ".mcp.json .claude/settings.json .claude/settings.local.json .cursor/mcp.json \
    .vscode/mcp.json .gitconfig .bashrc .bash_profile .profile .zshrc .zprofile .zshenv .config/autostart \
    .config/systemd .config/fish .config/git";
/// The same, within a repository's `.git`.
const GIT_SETTINGS: &str = "config config.worktree hooks";
/// How many entries are looked at for the projects below a granted folder, so that the start stays quick.
const MAX_SEARCHED: usize = 2000;

pub(crate) fn credentials(home: Option<&Path>) -> Vec<PathBuf> {
    let own = home.into_iter().flat_map(|home| within(home, CREDENTIALS));
    own.chain(within(Path::new("/"), SYSTEM_CREDENTIALS)).collect()
}

pub(crate) fn startup_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    within(folder, STARTUP_FILES)
}

/// The folders at most two levels down from `folder`, itself included.
pub(crate) fn nearby_folders(folder: &Path) -> Vec<PathBuf> {
    let below = |folder: &Path| {
        let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_SEARCHED);
        Vec::from_iter(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        )
    };
    let children = below(folder);
    let is_visible =
        |child: &&PathBuf| !name_of(child).starts_with('.') && !child.ends_with("node_modules");
    let grandchildren = Vec::from_iter(
        children.iter().filter(is_visible).flat_map(|child| below(child)).take(MAX_SEARCHED),
    );
    [vec![folder.into()], children, grandchildren].concat()
}

/// What Git would obey in `folder`, if that is a repository. A `.git` that is a file says where the repository is.
pub(crate) fn git_settings(folder: &Path) -> Vec<PathBuf> {
    let git = folder.join(".git");
    if !git.is_dir() {
        return Vec::from_iter(git.exists().then_some(git));
    }
    let modules = nearby_folders(&git.join("modules"))
        .into_iter()
        .filter(|module| module.join("HEAD").exists());
    [git]
        .into_iter()
        .chain(modules)
        .flat_map(|git| within(&git, GIT_SETTINGS).collect::<Vec<_>>())
        .collect()
}

pub(crate) fn is_home_of_a_gate(folder: &Path) -> bool {
    within(folder, "trail.pem secret").all(|file| file.is_file())
}

pub(crate) fn within(folder: &Path, names: &'static str) -> impl Iterator<Item = PathBuf> {
    names.split_whitespace().map(move |name| folder.join(name))
}
