//! What a program reads in order to run: the system, its interpreter, its packages and its own folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use pinproof_io::paths::{resolve, scripts};

use crate::Policy;
use crate::protected::within;

/// `/etc` is listed entry by entry, since services keep their passwords there.
const SYSTEM: &str = "usr bin sbin lib lib32 lib64 libx32 opt nix/store gnu/store snap home/linuxbrew \
    run/current-system sys/devices/system/cpu sys/fs/cgroup etc/alternatives etc/ca-certificates \
    etc/crypto-policies etc/debian_version etc/fonts etc/gitconfig etc/group etc/java etc/ld.so.cache \
    etc/ld.so.conf etc/ld.so.conf.d etc/localtime etc/mime.types etc/os-release etc/passwd etc/perl \
    etc/pki/ca-trust etc/pki/tls/cert.pem etc/pki/tls/certs etc/pki/tls/openssl.cnf etc/protocols etc/services \
    etc/ssl/cert.pem etc/ssl/certs etc/ssl/openssl.cnf etc/terminfo etc/timezone";
/// Those of `/etc` that have a version in their names.
const VERSIONED: [&str; 3] = ["python3", "java-", "php"];
/// Git's name for the user, and the Pythons that uv and `pip install --user` keep.
const OF_USER: &str = ".gitconfig .config/git/config .config/git/ignore .config/git/attributes .local/lib .local/share/uv/python";
/// The parts of an installation, beside its `bin`.
const INSTALLATION: &str = "bin lib lib64 libexec pyvenv.cfg ssl";
const PATH_VARIABLES: &str = "PYTHONPATH NODE_PATH LD_LIBRARY_PATH JAVA_HOME SSL_CERT_FILE SSL_CERT_DIR \
    NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO";
/// How many interpreters are followed, where one is itself a script.
const MAX_INTERPRETERS: usize = 4;

pub(crate) struct Runtime<'a> {
    pub policy: &'a Policy,
    pub folder: &'a Path,
    pub home: Option<&'a Path>,
    /// The real paths that the program can write. What it could have put there grants nothing.
    pub writable: &'a [PathBuf],
}

impl Runtime<'_> {
    /// Some of them do not exist.
    pub fn paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(within(Path::new("/"), SYSTEM));
        let is_versioned =
            |path: &PathBuf| VERSIONED.iter().any(|start| name_of(path).starts_with(start));
        paths.extend(list(Path::new("/etc")).filter(is_versioned));
        paths.extend(
            self.home
                .into_iter()
                .flat_map(|home| within(home, OF_USER))
                .filter(|path| !holds_git_credentials(path)),
        );
        paths.extend(PATH_VARIABLES.split_whitespace().flat_map(|name| self.search_path(name)));
        // A server starts other programs, as uvx starts Python.
        self.search_path("PATH").for_each(|folder| paths.extend(self.installation(&folder)));

        let mut program = self.policy.command.first().and_then(|name| self.find(name));
        for _ in 0..MAX_INTERPRETERS {
            let Some(path) = program else { break };
            paths.extend(self.program(&path));
            program = interpreter(&path).and_then(|name| self.find(name.as_ref()));
        }
        if !self.policy.hides_scripts {
            scripts(&self.policy.command)
                .for_each(|script| paths.extend(self.script(&self.folder.join(script))));
            paths.extend(self.python_module());
        }
        paths
    }

    /// The file that the system would run for `name`.
    pub fn find(&self, name: &OsStr) -> Option<PathBuf> {
        match Path::new(name).components().count() {
            1 => {
                self.search_path("PATH").map(|folder| folder.join(name)).find(|path| path.is_file())
            }
            _ => Some(self.folder.join(name)).filter(|path| path.is_file()),
        }
    }

    /// Relative entries are left out, since `.` would grant the working folder.
    fn search_path(&self, variable: &str) -> impl Iterator<Item = PathBuf> {
        let value = self.policy.environment.get(OsStr::new(variable));
        value.into_iter().flat_map(env::split_paths).filter(|path| path.is_absolute())
    }

    /// Each link on the way to a program can be in an installation of its own, as in a virtual environment.
    fn program(&self, path: &Path) -> Vec<PathBuf> {
        let found = resolve(self.folder, path);
        let links = found.links.iter().filter(|(_, is_last)| *is_last).map(|(link, _)| link);
        let folders = links.chain([&found.real_path]).filter_map(|file| file.parent());
        let mut paths = Vec::from_iter(folders.flat_map(|folder| self.installation(folder)));
        // Its name says nothing of its kind, so a script is known by its first line.
        if interpreter(path).is_some() && !self.is_writable(path) {
            paths.extend(self.script(&found.real_path));
        }
        paths.push(path.into());
        paths
    }

    fn installation(&self, programs: &Path) -> Vec<PathBuf> {
        let Some(prefix) = programs.parent() else { return Vec::new() };
        match &*name_of(programs) {
            // pyenv, asdf and the like choose among the versions beside their shims.
            "shims" if !self.is_shared(prefix) => vec![prefix.into()],
            ".bin" if name_of(prefix) == "node_modules" => vec![prefix.into()],
            "bin" if self.is_shared(prefix) => vec![programs.into()],
            "bin" => {
                let mut paths = Vec::from_iter(within(prefix, INSTALLATION));
                paths.extend((name_of(prefix) != ".local").then(|| prefix.join("share")));
                paths.extend(self.virtual_environment(prefix));
                paths
            }
            _ => Vec::new(),
        }
    }

    /// The Python that it was made from, and the source of its editable packages.
    fn virtual_environment(&self, prefix: &Path) -> Vec<PathBuf> {
        let Ok(settings) = fs::read_to_string(prefix.join("pyvenv.cfg")) else { return Vec::new() };
        let programs =
            settings.lines().find_map(|line| line.strip_prefix("home = ")).map(Path::new);
        // The program may have written that line, so it counts only if a Python is there.
        let base =
            programs.filter(|folder| folder.join("python3").is_file()).and_then(Path::parent);
        let mut paths =
            Vec::from_iter(base.into_iter().flat_map(|base| within(base, INSTALLATION)));
        if !self.is_writable(prefix) {
            let files =
                list(&prefix.join("lib")).flat_map(|python| list(&python.join("site-packages")));
            for file in
                files.filter(|file| file.extension().is_some_and(|extension| extension == "pth"))
            {
                let text = fs::read_to_string(file).unwrap_or_default();
                paths.extend(
                    text.lines()
                        .map(PathBuf::from)
                        .filter(|path| path.is_absolute() && !self.is_shared(path)),
                );
            }
        }
        paths
    }

    /// A script's folder, and the places where Node.js looks for its packages.
    fn script(&self, script: &Path) -> Vec<PathBuf> {
        let real = if self.is_writable(script) {
            script.into()
        } else {
            resolve(self.folder, script).real_path
        };
        let mut paths = vec![script.to_owned()];
        paths.extend(real.parent().filter(|folder| !self.is_shared(folder)).map(PathBuf::from));
        paths.extend(
            real.ancestors().skip(1).flat_map(|folder| within(folder, "node_modules package.json")),
        );
        // As when `bin/cli.js` loads `../src`.
        let is_package =
            |folder: &&Path| folder.join("package.json").is_file() && !self.is_shared(folder);
        let is_javascript = real.extension().is_some_and(|extension| {
            ["js", "mjs", "cjs", "ts"].iter().any(|known| extension == *known)
        });
        paths.extend(
            real.ancestors().nth(2).filter(is_package).filter(|_| is_javascript).map(PathBuf::from),
        );
        paths
    }

    /// What `python -m NAME` finds in the working folder.
    fn python_module(&self) -> Vec<PathBuf> {
        let after = self.policy.command.iter().skip_while(|word| *word != "-m").nth(1);
        let name = after.and_then(|word| word.to_str()?.split('.').next());
        let name = name.filter(|name| !name.is_empty() && !name.contains('/'));
        name.into_iter()
            .flat_map(|name| [self.folder.join(name), self.folder.join(format!("{name}.py"))])
            .collect()
    }

    /// Whether a folder holds much more than one program.
    fn is_shared(&self, folder: &Path) -> bool {
        let is_in_home = |home: &Path| {
            home.starts_with(folder)
                || within(home, "Desktop Documents Downloads").any(|path| path == folder)
        };
        within(Path::new("/"), ". etc home mnt srv tmp var var/tmp").any(|path| path == folder)
            || self.home.is_some_and(is_in_home)
    }

    fn is_writable(&self, path: &Path) -> bool {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let place = resolve(self.folder, folder).real_path.join(name);
        self.writable.iter().any(|root| place.starts_with(root))
    }
}

/// Git's configuration can hold a token, in a URL or as a setting. It is then a file of credentials like any other.
fn holds_git_credentials(path: &Path) -> bool {
    let text = if name_of(path).ends_with("config") {
        fs::read_to_string(path).unwrap_or_default()
    } else {
        String::new()
    };
    text.to_lowercase().lines().any(|line| {
        let is_in_url = line
            .split_once("://")
            .and_then(|(_, rest)| rest.split('/').next())
            .is_some_and(|host| host.contains('@') && !host.starts_with("git@"));
        let name = line.split_once('=').map_or("", |(name, _)| name.trim());
        is_in_url
            || ["extraheader", "token", "password", "pass"].iter().any(|word| name.ends_with(word))
    })
}

/// The program that a script's first line names.
fn interpreter(script: &Path) -> Option<String> {
    let start = pinproof_io::fs::read(script, 255).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).lines().next()?.to_owned();
    line.split_whitespace()
        .find(|word| !word.ends_with("/env") && !word.starts_with('-'))
        .map(String::from)
}

fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
