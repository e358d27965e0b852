//! The benchmarks, which `docs/performance.md` describes.

use std::env;

use anyhow::Result;

use crate::release;
use crate::workspace::{RELEASE, RUST_PEER, Workspace, run};

pub fn bench(workspace: &Workspace, args: &[String]) -> Result<()> {
    workspace.require(&[
        ("wrk", "wrk"),
        ("bwrap", "bubblewrap"),
        ("socat", "socat"),
        ("rg", "ripgrep"),
    ])?;
    let mut python = workspace.python()?;
    python.env("NGINX_PROGRAM", workspace.nginx()?).env("NODE", workspace.node()?);
    python.env("NODE_22", workspace.node_22()?);
    python.env("WRK", "wrk").env("PEERS", workspace.peers()?);
    run(workspace.cargo_with_protoc()?.arg("build").args(RELEASE))?;
    run(workspace.cargo().args(["build", "--release"]).args(RUST_PEER))?;
    workspace.link_packages("release")?;
    let imports = ["tests", "bindings/python"].map(|folder| workspace.root.join(folder));
    python.env("PYTHONPATH", env::join_paths(imports)?);
    run(python.env("PROGRAMS", workspace.target.join("release")).arg("bench/main.py").args(args))
}

pub fn bench_stores(workspace: &Workspace, args: &[String]) -> Result<()> {
    workspace.require(&[])?;
    let mut python = workspace.python()?;
    release::build(workspace, &[])?;
    python.env("POSTGRES", workspace.postgres()?).env("PYTHONPATH", workspace.root.join("tests"));
    run(python.env("PROGRAMS", workspace.target.join("release")).arg("bench/stores.py").args(args))
}
