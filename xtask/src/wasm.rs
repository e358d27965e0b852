//! The WebAssembly build, and the files of the npm package that are made from it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::workspace::{Workspace, run};

pub const MANIFEST: &str = "--manifest-path=bindings/wasm/Cargo.toml";
const TARGET: &str = "wasm32-unknown-unknown";
/// conda-forge has the target for this version, and not for the workspace's own.
const CONDA_RUST: &str = "rust=1.96 rust-std-wasm32-unknown-unknown=1.96";

/// Fills `bindings/node/wasm`, and writes the static page.
pub fn build(workspace: &Workspace, lints: bool) -> Result<()> {
    let (folder, node) = (workspace.target.join("wasm"), workspace.node()?);
    let cargo = |subcommand| -> Result<Command> {
        let mut cargo = cargo(workspace)?;
        cargo.env("CARGO_TARGET_DIR", &folder).args([subcommand, "--locked", MANIFEST]);
        Ok(cargo)
    };
    if lints {
        run(cargo("clippy")?.args(["--all-features", "--target", TARGET, "--", "-Dwarnings"]))?;
    }
    // A panic's message would otherwise name this machine's folders.
    let registry = Path::new(&env::var_os("CARGO_HOME").unwrap_or_default()).join("registry/src");
    let sources = fs::read_dir(registry).into_iter().flatten().flatten().map(|entry| entry.path());
    let remap = |folder: PathBuf| format!("--remap-path-prefix={}=", folder.display());
    let flags = Vec::from_iter(sources.chain([workspace.root.clone()]).map(remap)).join("\x1f");
    let (module, glue) =
        (folder.join(TARGET).join("release/pinproof_wasm.wasm"), folder.join("glue"));
    for (name, features) in [("library", "--features="), ("page", "--features=page")] {
        let options = ["--release", "--target", TARGET, features];
        run(cargo("build")?.args(options).env("CARGO_ENCODED_RUSTFLAGS", &flags))?;
        run(cargo("run")?.arg("--package=pinproof-bindgen").args([&module, &glue.join(name)]))?;
    }
    run(workspace.command(node).arg("bindings/node/web/build.mjs").arg(glue))
}

/// A cargo that has the target: the workspace's own, or else one from conda-forge.
fn cargo(workspace: &Workspace) -> Result<Command> {
    let libraries =
        Command::new("rustc").args(["--print=target-libdir", "--target", TARGET]).output()?;
    if Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir() {
        return Ok(workspace.cargo());
    }
    let program = workspace.conda(CONDA_RUST, "cargo").map_err(|error| {
        error.context(format!("the WebAssembly build needs `rustup target add {TARGET}`"))
    })?;
    let (own, others) = (program.with_file_name(""), env::var_os("PATH").unwrap_or_default());
    let mut cargo = workspace.command(&program);
    cargo.env("PATH", env::join_paths([own].into_iter().chain(env::split_paths(&others)))?);
    cargo.env("CARGO", program).env_remove("LD_LIBRARY_PATH");
    Ok(cargo)
}
