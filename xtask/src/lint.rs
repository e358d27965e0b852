//! Formatters, linters and checks of the dependencies.

use std::{env, fs};

use anyhow::{Result, ensure};

use crate::workspace::{RUST_PEER, Workspace, run};

pub fn lint(workspace: &Workspace) -> Result<()> {
    workspace.require(&[])?;
    formats(workspace)?;
    scripts(workspace)?;
    dependencies(workspace)?;
    rust(workspace)
}

/// It needs nothing installed or compiled.
pub fn formats(workspace: &Workspace) -> Result<()> {
    run(workspace.cargo().args(["fmt", "--all", "--check"]))?;
    run(workspace.cargo().args(["fmt", "--check", RUST_PEER[1]]))
}

/// Python, JavaScript and Go.
pub fn scripts(workspace: &Workspace) -> Result<()> {
    for args in [&["ruff", "check"][..], &["ruff", "format", "--check"], &["mypy"]] {
        run(workspace.python()?.arg("-m").args(args))?;
    }
    let node = workspace.node()?;
    run(workspace.command(&node).arg("node_modules/eslint/bin/eslint.js"))?;
    run(workspace.command(node).args(["node_modules/typescript/bin/tsc", "-p", "bindings/node"]))?;
    run(workspace.go("go")?.arg("vet"))?;
    let unformatted = workspace.go("gofmt")?.args(["-l", "."]).output()?.stdout;
    ensure!(unformatted.is_empty(), "gofmt would change {}", String::from_utf8_lossy(&unformatted));
    Ok(())
}

/// Licences, bans and sources; and advisories, on a machine that has their database.
pub fn dependencies(workspace: &Workspace) -> Result<()> {
    run(workspace.cargo_deny()?.args(["--locked", "check", "licenses", "bans", "sources"]))?;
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

/// Clippy and rustdoc, which share what they compile.
pub fn rust(workspace: &Workspace) -> Result<()> {
    for packages in [&["--locked", "--workspace"], &RUST_PEER] {
        let mut clippy = workspace.cargo_with_protoc()?;
        run(clippy.arg("clippy").args(packages).args(["--all-targets", "--", "-D", "warnings"]))?;
    }
    let mut doc = workspace.cargo_with_protoc()?;
    run(doc.env("RUSTDOCFLAGS", "-D warnings").args([
        "doc",
        "--locked",
        "--workspace",
        "--no-deps",
    ]))
}
