//! Finds the tools that tasks run, or installs them under the target folder.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::apt;
use crate::workspace::{Workspace, on_path, run, works};

const IS_USABLE_PYTHON: &str = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))";
const IS_USABLE_NODE: &str = "process.exitCode = +(parseInt(process.versions.node) < 20)";
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };
/// It installs the tests' Python packages in seconds, where pip takes minutes.
const UV: &str = "uv==0.14.0";
const CONDA_TOOLS: &str = "tools/conda";
/// PostgreSQL refuses to run as root, and the user that it then runs as may not enter root's folders.
/// A copy would not do: conda's build looks for its files where it was installed.
const SHARED_TOOLS: &str = "/var/cache/pinproof";

/// A program, and the Debian package that has it.
pub type SystemTool = (&'static str, &'static str);

fn system_python() -> Option<PathBuf> {
    let names = ["python3", "python", "python3.13", "python3.12", "python3.11"];
    names.into_iter().find(|name| works(name, &["-c", IS_USABLE_PYTHON])).map(PathBuf::from)
}

fn has_system_node() -> bool {
    works("node", &["-e", IS_USABLE_NODE]) && works(NPM, &["--version"])
}

fn has_micromamba() -> bool {
    on_path("micromamba").is_some()
}

impl Workspace {
    /// Gets those of `tools` that are missing, and Python and Node.js if nothing else can provide them.
    /// A task calls it first, so that all that it would install is announced at once.
    pub fn require(&self, tools: &[SystemTool]) -> Result<()> {
        let missing = tools.iter().filter(|(program, _)| on_path(program).is_none());
        let mut packages = Vec::from_iter(missing.map(|&(_, package)| package));
        if !has_micromamba() {
            packages.extend(system_python().is_none().then_some("python3-venv"));
            packages.extend(["nodejs", "npm"].into_iter().filter(|_| !has_system_node()));
        }
        apt::install(self, &packages)
    }

    /// Python, in an environment that has the reference tool and the other requirements.
    pub fn python(&self) -> Result<Command> {
        Ok(self.command(self.environment("python", "tests/requirements.txt")?))
    }

    /// The Python of a second environment, for the peers that cannot share the first.
    pub fn peers(&self) -> Result<PathBuf> {
        self.environment("peers", "tests/requirements-peers.txt")
    }

    /// The Python of an environment that has what the file `requirements` lists.
    pub fn environment(&self, name: &str, requirements: &str) -> Result<PathBuf> {
        let home = self.target.join("tools").join(name);
        let python = home.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
        let (wanted, stamp) = (fs::read(self.root.join(requirements))?, home.join("installed.txt"));
        if fs::read(&stamp).ok().as_ref() != Some(&wanted) || !python.exists() {
            let base = system_python().map_or_else(|| self.conda("python=3.12", "python"), Ok);
            let base = base.context("the tests need Python 3.11 or later, with venv")?;
            run(self.command(base).args(["-m", "venv", "--clear"]).arg(&home))?;
            let pip = ["pip", "install", "--quiet"];
            run(self
                .command(&python)
                .arg("-m")
                .args(pip)
                .args(["--disable-pip-version-check", UV]))?;
            run(self.command(&python).args(["-m", "uv"]).args(pip).args(["-r", requirements]))?;
            fs::write(stamp, wanted)?;
        }
        Ok(python)
    }

    /// The path of Node.js, once the packages of `package.json` are installed.
    pub fn node(&self) -> Result<PathBuf> {
        let (wanted, stamp) = (
            fs::read(self.root.join("package.json"))?,
            self.root.join("node_modules/installed.json"),
        );
        if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
            let options = ["--silent", "--ignore-scripts", "--no-audit", "--no-package-lock"];
            // LangChain's integrations name the clients of many services as peers, and no test uses those.
            run(self.npm()?.arg("install").args(options).arg("--legacy-peer-deps"))?;
            fs::write(stamp, wanted)?;
        }
        self.bare_node()
    }

    /// A Node.js that is new enough for MCP's conformance suite and for sandbox-runtime.
    pub fn node_22(&self) -> Result<PathBuf> {
        match works("node", &["-e", &IS_USABLE_NODE.replace("20", "22")]) {
            true => Ok("node".into()),
            false => self
                .conda_in(&self.target.join(CONDA_TOOLS).join("22"), "nodejs=22", "node")
                .context("this needs Node.js 22 or later"),
        }
    }

    pub fn npm(&self) -> Result<Command> {
        let node = self.bare_node()?;
        let mut npm =
            self.command(if node.is_absolute() { node.as_os_str() } else { OsStr::new(NPM) });
        npm.args(node.is_absolute().then(|| node.with_file_name("npm")));
        Ok(npm)
    }

    fn bare_node(&self) -> Result<PathBuf> {
        match has_system_node() {
            true => Ok("node".into()),
            false => {
                self.conda("nodejs", "node").context("this needs Node.js 20 or later, with npm")
            }
        }
    }

    /// Go, in the folder of the checker that is written in it.
    pub fn go(&self, program: &str) -> Result<Command> {
        let path = match works("go", &["version"]) {
            true => program.into(),
            false => (self.conda("go-nocgo", "go"))
                .context("the independent checker needs Go 1.24 or later")?
                .with_file_name(program),
        };
        let mut go = self.command(path);
        go.current_dir(self.root.join("test-vectors/checker")).env("CGO_ENABLED", "0");
        go.env("GOCACHE", self.target.join("tools/go-cache")).env("GOFLAGS", "-buildvcs=false");
        Ok(go)
    }

    pub fn cargo_deny(&self) -> Result<Command> {
        if on_path("cargo-deny").is_none() && has_micromamba() {
            let mut deny = self.command(self.conda("cargo-deny", "cargo-deny")?);
            deny.arg("deny");
            return Ok(deny);
        }
        self.cargo_tool("deny")
    }

    /// The subcommand `name` of cargo, from the path or else from crates.io.
    pub fn cargo_tool(&self, name: &str) -> Result<Command> {
        let package = format!("cargo-{name}");
        let program = on_path(&package).unwrap_or(self.built(&format!("tools/bin/{package}")));
        if !program.exists() {
            let install = ["install", "--locked", "--debug", &package, "--root"];
            let tools = self.target.join("tools");
            // In a folder of its own, so that it does not wait for the workspace's build.
            run(self
                .cargo()
                .env("CARGO_TARGET_DIR", tools.join("build"))
                .args(install)
                .arg(tools))?;
        }
        let mut tool = self.command(program);
        tool.arg(name);
        Ok(tool)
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
        let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
        let folder = if is_root { SHARED_TOOLS.into() } else { self.target.join(CONDA_TOOLS) };
        let mut initdb = self.conda_in(&folder, "postgresql pgvector", "initdb").context(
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
        self.conda("nginx", "nginx").context("the tests need nginx, with auth_request")
    }

    /// `program`, from the conda-forge `packages`, which are separated by spaces.
    pub fn conda(&self, packages: &str, program: &str) -> Result<PathBuf> {
        self.conda_in(&self.target.join(CONDA_TOOLS), packages, program)
    }

    fn conda_in(&self, folder: &Path, packages: &str, program: &str) -> Result<PathBuf> {
        let home = folder.join(program);
        let path = home.join("bin").join(program);
        if !path.exists() {
            ensure!(has_micromamba(), "installing {packages} needs micromamba");
            let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"];
            run(self.command("micromamba").args(create).arg(home).args(packages.split(' ')))?;
        }
        Ok(path)
    }
}

/// The library of SoftHSM2.
pub fn softhsm() -> Result<PathBuf> {
    let tool = on_path("softhsm2-util").context("softhsm2-util is not on the path")?;
    let prefix = tool.ancestors().nth(2).context("softhsm2-util is in no installation")?;
    let paths =
        ["lib/softhsm", "lib64/pkcs11"].map(|folder| prefix.join(folder).join("libsofthsm2.so"));
    paths.into_iter().find(|path| path.exists()).context("cannot find libsofthsm2.so")
}

/// The browser that `CHROMIUM` names, or else Chromium if it is installed.
pub fn chromium() -> Option<PathBuf> {
    env::var_os("CHROMIUM").map(PathBuf::from).or_else(|| on_path("chromium"))
}
