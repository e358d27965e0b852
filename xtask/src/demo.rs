//! The first run.

use std::process::Command;

use anyhow::{Result, bail};

use crate::workspace::{Workspace, run};

/// Builds the two programs with the one store that the demo needs, and runs it.
pub fn demo(workspace: &Workspace, args: &[String]) -> Result<()> {
    let store = match args {
        [] => "files",
        [flag] if flag == "--lancedb" => "lancedb",
        _ => bail!("usage: cargo xtask demo [--lancedb]"),
    };
    build(workspace, store)?;
    let mut demo = workspace.command(workspace.built("debug/examples/demo"));
    run(demo.arg(store).arg(workspace.target.join("debug")).arg(workspace.target.join("demo")))
}

pub fn build(workspace: &Workspace, store: &str) -> Result<()> {
    let cargo = if store == "lancedb" { workspace.cargo_with_protoc()? } else { workspace.cargo() };
    build_with(cargo, store)
}

pub fn build_with(mut cargo: Command, store: &str) -> Result<()> {
    cargo.args([
        "build",
        "--locked",
        "--package=pinproof-vectorpin",
        "--package=pinproof-agentpin",
    ]);
    cargo.arg("--no-default-features").arg(format!("--features=pinproof-vectorpin/{store}"));
    run(cargo.args(["--bins", "--example=demo"]))
}
