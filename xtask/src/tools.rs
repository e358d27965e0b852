//! Finds or installs the programs that tasks run. Programs go under the target folder.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::protoc;

const IS_USABLE_PYTHON: &str = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))";
const IS_USABLE_NODE: &str = "process.exitCode = +(parseInt(process.versions.node) < 20)";
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

pub struct Tools {
    pub root: PathBuf,
    pub target: PathBuf,
    this_program: PathBuf,
}

/// Runs `command` to its end, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    let args: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    ensure!(status.success(), "`{program} {}` failed: {status}", args.join(" "));
    Ok(())
}

fn works(program: impl AsRef<OsStr>, args: &[&str]) -> bool {
    Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
}

impl Tools {
    pub fn new() -> Result<Self> {
        let this_program = env::current_exe()?;
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?.into();
        let target = this_program.ancestors().nth(2).context("no target folder")?.into();
        Ok(Self { root, target, this_program })
    }

    pub fn built(&self, program: &str) -> PathBuf {
        self.target.join(format!("{program}{EXE_SUFFIX}"))
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root);
        // Build scripts watch some of what `cargo run` sets, and would run again if it came and went.
        let is_from_cargo_run =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_from_cargo_run))
        {
            command.env_remove(name);
        }
        command
    }

    /// Cargo, with this program as `protoc` unless `PROTOC` names another.
    pub fn cargo(&self) -> Command {
        self.with_protoc(self.command(env::var_os("CARGO").unwrap_or("cargo".into())))
    }

    pub fn with_protoc(&self, mut command: Command) -> Command {
        if env::var_os("PROTOC").is_none() {
            command.env("PROTOC", &self.this_program).env(protoc::MARKER, "1");
        }
        command
    }

    /// Python, in an environment that has the reference tool and the other requirements.
    pub fn python(&self) -> Result<Command> {
        Ok(self.command(self.environment("python", "tests/requirements.txt")?))
    }

    /// The Python of a second environment, for the peers that cannot share the first.
    pub fn peers(&self) -> Result<PathBuf> {
        self.environment("peers", "tests/requirements-peers.txt")
    }

    fn environment(&self, name: &str, requirements: &str) -> Result<PathBuf> {
        let home = self.target.join("tools").join(name);
        let python = home.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
        let (wanted, stamp) = (fs::read(self.root.join(requirements))?, home.join("installed.txt"));
        if fs::read(&stamp).ok().as_ref() != Some(&wanted) || !python.exists() {
            run(self.command(self.system_python()?).args(["-m", "venv", "--clear"]).arg(&home))?;
            let install = [
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
                "-r",
                requirements,
            ];
            run(self.command(&python).args(install))?;
            fs::write(stamp, wanted)?;
        }
        Ok(python)
    }

    fn system_python(&self) -> Result<PathBuf> {
        let names = ["python3", "python", "python3.13", "python3.12", "python3.11"];
        let find = || {
            names.into_iter().find(|name| works(name, &["-c", IS_USABLE_PYTHON])).map(PathBuf::from)
        };
        if let Some(python) = find() {
            return Ok(python);
        }
        if works("micromamba", &["--version"]) {
            return self.conda_program("python=3.12", "python");
        }
        // This works for root, as in a fresh container. Nobody else is asked for a password.
        if works("apt-get", &["update"]) {
            run(self.command("apt-get").args(["install", "--yes", "python3-venv"]))?;
        }
        find().context("the reference tool needs Python 3.11 or later with venv (on Debian: apt install python3-venv)")
    }

    /// The path of Node.js, once the packages of `package.json` are installed.
    pub fn node(&self) -> Result<PathBuf> {
        let is_usable = || works("node", &["-e", IS_USABLE_NODE]) && works(NPM, &["--version"]);
        if !is_usable() && !works("micromamba", &["--version"]) && works("apt-get", &["update"]) {
            run(self.command("apt-get").args(["install", "--yes", "nodejs", "npm"]))?;
        }
        let node = match is_usable() {
            true => PathBuf::from("node"),
            false => self
                .conda_program("nodejs", "node")
                .context("the reference SDK needs Node.js 20 or later, with npm")?,
        };
        let home = &self.root;
        let (wanted, stamp) =
            (fs::read(home.join("package.json"))?, home.join("node_modules/installed.json"));
        if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
            let mut npm =
                self.command(if node.is_absolute() { node.as_os_str() } else { OsStr::new(NPM) });
            npm.args(node.is_absolute().then(|| node.with_file_name("npm"))).current_dir(home);
            run(npm.args([
                "install",
                "--silent",
                "--ignore-scripts",
                "--no-audit",
                "--no-package-lock",
            ]))?;
            fs::write(stamp, wanted)?;
        }
        Ok(node)
    }

    /// Go, in the folder of the checker that is written in it.
    pub fn go(&self, program: &str) -> Result<Command> {
        let path = match works("go", &["version"]) {
            true => program.into(),
            false => (self.conda_program("go-nocgo", "go"))
                .context("the independent checker needs Go 1.24 or later")?
                .with_file_name(program),
        };
        let mut go = self.command(path);
        go.current_dir(self.root.join("test-vectors/checker")).env("CGO_ENABLED", "0");
        go.env("GOCACHE", self.target.join("tools/go-cache")).env("GOFLAGS", "-buildvcs=false");
        Ok(go)
    }

    pub fn cargo_deny(&self) -> Result<Command> {
        if !works("cargo-deny", &["--version"]) && works("micromamba", &["--version"]) {
            let mut deny = self.command(self.conda_program("cargo-deny", "cargo-deny")?);
            deny.arg("deny");
            return Ok(deny);
        }
        self.cargo_tool("deny")
    }

    /// The subcommand `name` of cargo, from the path or else from crates.io.
    pub fn cargo_tool(&self, name: &str) -> Result<Command> {
        let package = format!("cargo-{name}");
        let installed = self.built(&format!("tools/bin/{package}"));
        let is_on_path = works(&package, &[name, "--version"]);
        if !is_on_path && !installed.exists() {
            let install = ["install", "--locked", "--debug", &package, "--root"];
            run(self.cargo().args(install).arg(self.target.join("tools")))?;
        }
        let mut tool = if is_on_path { self.command(package) } else { self.command(installed) };
        tool.arg(name);
        Ok(tool)
    }

    /// The library of SoftHSM2, once it and the tools that make keys are installed.
    pub fn softhsm(&self) -> Result<PathBuf> {
        self.debian_program("openssl", "openssl")?;
        self.debian_program("opensc", "pkcs11-tool")?;
        let tool = self.debian_program("softhsm2", "softhsm2-util")?;
        let prefix = tool.ancestors().nth(2).context("softhsm2-util is in no installation")?;
        let places =
            ["lib/softhsm", "lib64/pkcs11"].map(|it| prefix.join(it).join("libsofthsm2.so"));
        places.into_iter().find(|path| path.exists()).context("cannot find libsofthsm2.so")
    }

    /// The folder of PostgreSQL's programs, in an installation that has pgvector.
    pub fn postgres(&self) -> Result<PathBuf> {
        let folder = |flag| {
            let output = Command::new("pg_config").arg(flag).output().ok()?;
            Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
        };
        let installed =
            folder("--bindir").zip(folder("--sharedir")).filter(|(programs, shared)| {
                programs.join("initdb").exists() && shared.join("extension/vector.control").exists()
            });
        if let Some((programs, _)) = installed {
            return Ok(programs);
        }
        let mut initdb = self.conda_program("postgresql pgvector", "initdb").context(
            "the tests need PostgreSQL with pgvector 0.7 or later, and its pg_config on the path",
        )?;
        initdb.pop();
        Ok(initdb)
    }

    /// An nginx that has the module `auth_request`.
    pub fn nginx(&self) -> Result<PathBuf> {
        let built_with = Command::new("nginx").arg("-V").output().map(|output| output.stderr);
        if String::from_utf8_lossy(&built_with.unwrap_or_default()).contains("auth_request") {
            return Ok("nginx".into());
        }
        self.conda_program("nginx", "nginx").context("the tests need nginx, with auth_request")
    }

    /// The browser that `CHROMIUM` names, or else Chromium.
    pub fn chromium(&self) -> Result<PathBuf> {
        let named = env::var_os("CHROMIUM").map(PathBuf::from);
        named.map_or_else(|| self.debian_program("chromium", "chromium"), Ok)
    }

    pub fn wrk(&self) -> Result<PathBuf> {
        self.debian_program("wrk", "wrk").context("the benchmark needs wrk")
    }

    /// `program`, from the path, or else from the Debian `packages`. Only root can install those.
    pub fn debian_program(&self, packages: &str, program: &str) -> Result<PathBuf> {
        let find = || {
            let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
            folders.into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
        };
        if find().is_none() && works("apt-get", &["update"]) {
            run(self.command("apt-get").args(["install", "--yes"]).args(packages.split(' ')))?;
        }
        find().with_context(|| {
            format!("{program} is not on the path (on Debian: apt install {packages})")
        })
    }

    /// `program`, from the conda-forge `packages`, which are separated by spaces.
    pub fn conda_program(&self, packages: &str, program: &str) -> Result<PathBuf> {
        let home = self.target.join("tools/conda").join(program);
        let path = home.join("bin").join(program);
        if path.exists() {
            return Ok(path);
        }
        if !works("micromamba", &["--version"]) {
            bail!("installing {packages} needs micromamba");
        }
        let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"];
        run(self.command("micromamba").args(create).arg(home).args(packages.split(' ')))?;
        Ok(path)
    }
}
