//! The tests, and the slow ones that have tasks of their own.

use std::process::Command;
use std::time::Instant;
use std::{panic, thread};

use anyhow::{Context, Result};

use crate::install::{self, SystemTool};
use crate::workspace::{DEBUG, RUST_PEER, Workspace, replace, run};
use crate::{demo, lint, wasm};

const SYSTEM_TOOLS: [SystemTool; 3] =
    [("openssl", "openssl"), ("pkcs11-tool", "opensc"), ("softhsm2-util", "softhsm2")];

/// The cheap checks come first, and the installs run beside the compiler.
pub fn test(workspace: &Workspace, args: &[String]) -> Result<()> {
    let lints = args.first().is_some_and(|first| first == "--lint");
    let if_linting =
        |check: fn(&Workspace) -> Result<()>| if lints { check(workspace) } else { Ok(()) };
    if_linting(lint::formats)?;
    if_linting(lint::install_rustdoc)?;
    let browser = install::chromium().is_none().then_some(("chromium", "chromium"));
    workspace.require(&Vec::from_iter(SYSTEM_TOOLS.into_iter().chain(browser)))?;

    let mut pytest = beside(
        || {
            timed("the first run's build", || build_light(workspace, lints))?;
            timed("the build", || build(workspace, lints))
        },
        || {
            timed("installs, quick lints and WebAssembly", || {
                if_linting(lint::scripts).and_then(|()| if_linting(lint::dependencies))?;
                wasm::build(workspace, lints)?;
                pytest(workspace)
            })
        },
    )?;
    workspace.link_packages("debug")?;
    timed("Rust tests", || {
        run(cargo(workspace, lints)?.args(["test", "--no-fail-fast"]).args(DEBUG))
    })?;
    // Both wait on servers for much of their time.
    beside(
        || timed("Node.js tests", || node_tests(workspace)),
        || timed("pytest", || run(pytest.args(&args[usize::from(lints)..]))),
    )
}

pub fn cargo(workspace: &Workspace, lints: bool) -> Result<Command> {
    let mut cargo = workspace.cargo_with_protoc()?;
    if lints {
        lint::while_building(workspace, &mut cargo)?;
    }
    Ok(cargo)
}

/// Builds all that the tests run.
pub fn build(workspace: &Workspace, lints: bool) -> Result<()> {
    let targets = ["--lib", "--bins", "--tests", "--examples"];
    run(cargo(workspace, lints)?.arg("build").args(DEBUG).args(targets))?;
    run(cargo(workspace, lints)?.arg("build").args(RUST_PEER))
}

/// Builds what the README's first command does, and keeps it apart from the full build.
fn build_light(workspace: &Workspace, lints: bool) -> Result<()> {
    demo::build_with(cargo(workspace, lints)?, "files")?;
    ["vectorpin", "agentpin", "examples/demo"].iter().try_for_each(|program| {
        replace(
            &workspace.built(&format!("debug/{program}")),
            &workspace.built(&format!("light/{program}")),
        )
    })
}

/// pytest, once all that its tests start is installed.
fn pytest(workspace: &Workspace) -> Result<Command> {
    let (mut python, checker) = (workspace.python()?, workspace.built("tools/checker"));
    run(workspace.go("go")?.args(["build", "-o"]).arg(&checker))?;
    python.envs([
        ("CADDY_PROGRAM", workspace.conda("caddy", "caddy")?),
        ("GO_CHECKER", checker),
        ("LIGHT_PROGRAMS", workspace.target.join("light")),
        ("NGINX_PROGRAM", workspace.nginx()?),
        ("NODE", workspace.node()?),
        ("NODE_22", workspace.node_22()?),
        ("PEERS", workspace.peers()?),
        ("POSTGRES", workspace.postgres()?),
        ("PROGRAMS", workspace.target.join("debug")),
        ("RUST_PEER", workspace.built("debug/rust-peer")),
        ("SOFTHSM_MODULE", install::softhsm()?),
        ("TRAEFIK_PROGRAM", workspace.conda("traefik", "traefik")?),
        ("VAULT_PROGRAM", workspace.conda("vault", "vault")?),
    ]);
    // Each worker starts servers of its own, and imports every framework.
    let workers = (thread::available_parallelism()?.get() + 1).min(8);
    python.args(["-m", "pytest", "--dist=loadfile"]).arg(format!("--numprocesses={workers}"));
    Ok(python)
}

fn node_tests(workspace: &Workspace) -> Result<()> {
    let mut node = workspace.command(workspace.node()?);
    node.env("CHROMIUM", install::chromium().context("chromium is not on the path")?);
    node.env("PROGRAMS", workspace.target.join("debug"));
    run(node.current_dir(workspace.root.join("tests/node")).arg("--test"))
}

/// Runs both at once, and fails if either does.
fn beside<T>(
    background: impl FnOnce() -> Result<()> + Send,
    foreground: impl FnOnce() -> Result<T>,
) -> Result<T> {
    thread::scope(|scope| {
        let (background, outcome) = (scope.spawn(background), foreground());
        background.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(outcome)
    })
}

fn timed<T>(stage: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let outcome = work();
    let verb = if outcome.is_ok() { "took" } else { "FAILED after" };
    eprintln!("xtask: {stage} {verb} {} s", start.elapsed().as_secs());
    outcome
}

/// `args` go to pytest, so `-k` chooses among the tests.
pub fn test_install(workspace: &Workspace, args: &[String]) -> Result<()> {
    workspace.require(&[])?;
    demo::build(workspace, "files")?;
    let mut python = workspace.python()?;
    python.env("PROGRAMS", workspace.target.join("debug")).env("NODE", workspace.node()?);
    python.env("PROTOC", workspace.protoc()?).args(["-m", "pytest"]);
    run(python.args(["tests/shipping/slow_programs.py", "tests/python/slow_install.py"]).args(args))
}

pub fn test_s3(workspace: &Workspace) -> Result<()> {
    workspace.require(&[])?;
    let (mut python, server) = (workspace.python()?, workspace.conda("seaweedfs", "weed")?);
    run(workspace
        .cargo_with_protoc()?
        .arg("build")
        .args(DEBUG)
        .args(["--bin=vectorpin", "--features=s3"]))?;
    python.env("PROGRAMS", workspace.target.join("debug")).env("WEED", server);
    run(python.args(["-m", "pytest", "tests/vectors/slow_s3.py"]))
}
