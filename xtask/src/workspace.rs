//! The checkout, its target folder, and commands that run in it.

use std::env::{self, consts};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

// Cargo merges the features of all the packages that one command names. Another set would compile
// LanceDB again, so each profile has one spelling, and tasks choose among its targets.
pub const DEBUG: [&str; 2] = ["--locked", "--workspace"];
pub const RELEASE: [&str; 4] = ["--release", "--locked", "--workspace", "--exclude=pinproof-fuzz"];
/// The reference crates. They have a workspace of their own, so that our features do not change them.
pub const RUST_PEER: [&str; 2] = ["--locked", "--manifest-path=tests/rust-peer/Cargo.toml"];

pub struct Workspace {
    pub root: PathBuf,
    pub target: PathBuf,
}

/// Runs `command` to its end, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    let args: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
    ensure!(status.success(), "`{program} {}` failed: {status}", args.join(" "));
    Ok(())
}

/// Whether `program` runs and succeeds. Its output is dropped.
pub fn works(program: impl AsRef<OsStr>, args: &[&str]) -> bool {
    Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    let mut paths = Vec::from_iter(env::split_paths(&env::var_os("PATH")?)).into_iter();
    paths.find_map(|folder| Some(folder.join(program)).filter(|path| path.is_file()))
}

/// Copies a program or a library. Writing over one that a process has loaded would crash it.
pub fn replace(from: &Path, to: &Path) -> Result<()> {
    let _ = fs::remove_file(to);
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

impl Workspace {
    pub fn new() -> Result<Self> {
        // Read at run time, since several checkouts can share one target folder.
        let manifest = env::var_os("CARGO_MANIFEST_DIR").context("start this as `cargo xtask`")?;
        let root = Path::new(&manifest).parent().context("no workspace")?.into();
        let target = env::current_exe()?.ancestors().nth(2).context("no target folder")?.into();
        Ok(Self { root, target })
    }

    /// The path of `program` under the target folder.
    pub fn built(&self, program: &str) -> PathBuf {
        self.target.join(format!("{program}{}", consts::EXE_SUFFIX))
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target);
        // What the programs remember of a test's tables does not belong in the user's state folder.
        command.env("XDG_STATE_HOME", self.target.join("state"));
        // Python's own symbols come from the interpreter, which need not have a library to link.
        command.env("PYO3_BUILD_EXTENSION_MODULE", "1");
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

    pub fn cargo(&self) -> Command {
        self.command(env::var_os("CARGO").unwrap_or("cargo".into()))
    }

    /// Cargo, for a build that has LanceDB.
    pub fn cargo_with_protoc(&self) -> Result<Command> {
        let mut cargo = self.cargo();
        cargo.env("PROTOC", self.protoc()?);
        Ok(cargo)
    }

    /// The `protoc` that `PROTOC` names, or else ours.
    pub fn protoc(&self) -> Result<PathBuf> {
        if let Some(named) = env::var_os("PROTOC") {
            return Ok(named.into());
        }
        // A copy, since a build of the workspace links the original again while LanceDB needs it.
        let copy = self.built("tools/protoc");
        if !copy.exists() {
            run(self.cargo().args(["build", "--locked", "--package=xtask-protoc"]))?;
            replace(&self.built("debug/protoc"), &copy)?;
        }
        Ok(copy)
    }

    /// Puts the native modules of `profile` in their packages' folders, where tests import them from.
    pub fn link_packages(&self, profile: &str) -> Result<()> {
        let library = |name| {
            self.target.join(profile).join([consts::DLL_PREFIX, name, consts::DLL_SUFFIX].concat())
        };
        let module = if cfg!(windows) { "_native.pyd" } else { "_native.abi3.so" };
        replace(
            &library("pinproof_python"),
            &self.root.join("bindings/python/pinproof").join(module),
        )?;
        run(self
            .command(self.node()?)
            .arg("bindings/node/build.mjs")
            .arg("--built")
            .arg(library("pinproof_node")))
    }
}
