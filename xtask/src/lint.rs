//! Formatters, linters and checks of the dependencies.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::workspace::{DEBUG, RUST_PEER, Workspace, on_path, replace, run};
use crate::{test, wasm};

const RUSTDOC: &str = "tools/rustdoc";

pub fn lint(workspace: &Workspace) -> Result<()> {
    workspace.require(&[])?;
    formats(workspace)?;
    install_rustdoc(workspace)?;
    scripts(workspace)?;
    dependencies(workspace)?;
    wasm::build(workspace, true)?;
    test::build(workspace, true)?;
    run(test::cargo(workspace, true)?.args(["test", "--doc"]).args(DEBUG))
}

/// It needs nothing installed or compiled.
pub fn formats(workspace: &Workspace) -> Result<()> {
    run(workspace.cargo().args(["fmt", "--all", "--check"]))?;
    run(workspace.cargo().args(["fmt", "--check", "--all", wasm::MANIFEST]))?;
    run(workspace.cargo().args(["fmt", "--check", RUST_PEER[1]]))
}

/// Python, JavaScript and Go.
pub fn scripts(workspace: &Workspace) -> Result<()> {
    for args in [&["ruff", "check"][..], &["ruff", "format", "--check"], &["mypy"]] {
        run(workspace.python()?.arg("-m").args(args))?;
    }
    let node = workspace.node()?;
    run(workspace.command(&node).arg("node_modules/eslint/bin/eslint.js"))?;
    for project in ["bindings/node", "bindings/node/web"] {
        run(workspace.command(&node).args(["node_modules/typescript/bin/tsc", "-p", project]))?;
    }
    run(workspace.go("go")?.arg("vet"))?;
    let unformatted = workspace.go("gofmt")?.args(["-l", "."]).output()?.stdout;
    ensure!(unformatted.is_empty(), "gofmt would change {}", String::from_utf8_lossy(&unformatted));
    Ok(())
}

/// Licences, bans and sources; and advisories, on a machine that has their database.
pub fn dependencies(workspace: &Workspace) -> Result<()> {
    for manifest in ["--manifest-path=Cargo.toml", wasm::MANIFEST] {
        let checks = ["check", "--config=deny.toml", "licenses", "bans", "sources"];
        run(workspace.cargo_deny()?.args(["--locked", manifest]).args(checks))?;
    }
    let cargo_home = env::var_os("CARGO_HOME").unwrap_or_default();
    let databases = fs::read_dir(std::path::Path::new(&cargo_home).join("advisory-dbs"));
    if databases.into_iter().flatten().flatten().any(|entry| entry.path().join("crates").is_dir()) {
        return run(workspace.cargo_deny()?.args(["--locked", "--offline", "check", "advisories"]));
    }
    eprintln!("Advisories were not checked: `cargo xtask advisories` fetches their database.");
    Ok(())
}

pub fn advisories(workspace: &Workspace) -> Result<()> {
    run(workspace.cargo_deny()?.args(["--locked", "check", "advisories"]))
}

/// Makes `cargo` lint our own crates as it builds and tests them. `cargo clippy` and `cargo doc` would
/// first check all the dependencies again, which takes as long as the tests do.
pub fn while_building(workspace: &Workspace, cargo: &mut Command) -> Result<()> {
    let driver = on_path("clippy-driver").context("run `rustup component add clippy`")?;
    cargo.env("RUSTC_WORKSPACE_WRAPPER", driver).env("CLIPPY_ARGS", "-Dwarnings");
    cargo.env("RUSTDOC", workspace.built(RUSTDOC));
    Ok(())
}

/// Copies this program to where [`while_building`] has cargo look for rustdoc.
pub fn install_rustdoc(workspace: &Workspace) -> Result<()> {
    replace(&env::current_exe()?, &workspace.built(RUSTDOC))
}

/// This program as rustdoc. Asked to run a crate's doctests, it first documents that crate, with
/// warnings denied.
pub fn rustdoc() -> Result<()> {
    let args = Vec::from_iter(env::args_os().skip(1));
    let mut document = Command::new("rustdoc");
    let mut rest = args.iter();
    while let Some(arg) = rest.next() {
        match arg.to_str() {
            Some("--test") => {}
            Some("--test-run-directory" | "--test-args") => _ = rest.next(),
            _ => _ = document.arg(arg),
        }
    }
    run(document.args(["-Dwarnings", "--out-dir"]).arg(env::current_exe()?.with_file_name("doc")))?;
    run(Command::new("rustdoc").args(args))
}
