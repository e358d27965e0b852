//! `cargo xtask`: builds, tests and benchmarks the workspace, setting up what each needs.

mod packages;
mod probes;
mod protoc;
mod tools;

use std::{env, thread};

use anyhow::{Result, bail, ensure};

use crate::tools::{Tools, run};

const USAGE: &str = "\
usage: cargo xtask TASK

  demo            sign, search, tamper and audit real embeddings
  test [ARGS]     run every test; ARGS go to pytest, but for a first --lint, which lints meanwhile
  lint            rustfmt, clippy, cargo doc, ruff, mypy, eslint, tsc, go vet and cargo deny
  build [ARGS]    build vectorpin for release; ARGS, such as --features s3, go to cargo
  bench [ARGS]    measure the programs and libraries beside their peers (slow)
  bench-stores    measure vectorpin against bare reads of PostgreSQL and Chroma (slow)
  fuzz [TARGETS]  fuzz each parser for five minutes (slow)
  mutants [ARGS]  check that the tests catch changes to the verifiers; ARGS go to cargo-mutants (slow)
  test-install    install the programs and the packages elsewhere, and run them (slow)
  test-s3         test a build with the feature s3 against a local S3 server (slow)
  cargo ARGS      run any cargo command, with protoc provided";

// The workspace is built in three parts. Cargo merges the features of all that one command names, so
// any other set of packages would compile LanceDB again.
const VECTORS: [&str; 10] = [
    "--locked",
    "--package=pinproof-vectorpin",
    "--package=pinproof-lancedb",
    "--package=pinproof-qdrant",
    "--package=pinproof-pgvector",
    "--package=pinproof-chroma",
    "--package=pinproof-pinecone",
    "--package=pinproof-files",
    "--package=pinproof-net",
    "--package=pinproof-store",
];
const AGENTS: [&str; 11] = [
    "--locked",
    "--package=pinproof-gate",
    "--package=pinproof-agentgate",
    "--package=pinproof-trail",
    "--package=pinproof-agentpin",
    "--package=pinproof-agentpin-server",
    "--package=pinproof-discovery",
    "--package=pinproof-tower",
    "--features=pinproof-tower/tonic",
    "--package=pinproof-core",
    "--package=pinproof-cli",
];
const BINDINGS: [&str; 4] = [
    "--locked",
    "--package=pinproof-bindings",
    "--package=pinproof-python",
    "--package=pinproof-node",
];
/// It turns on no feature that the vector crates do not, so it can be built beside them.
const BENCH: &str = "--package=pinproof-bench";
const RUST_PEER: [&str; 2] = ["--locked", "--manifest-path=tests/rust-peer/Cargo.toml"];
const FUZZ: [&str; 2] = ["--locked", "--manifest-path=fuzz/Cargo.toml"];

fn main() -> Result<()> {
    let mut args = env::args().skip(1);
    if env::var_os(protoc::MARKER).is_some() && env::args().any(|arg| arg.ends_with(".proto")) {
        return protoc::run(args);
    }
    let (task, args): (_, Vec<_>) = (args.next().unwrap_or_default(), args.collect());
    let tools = Tools::new()?;
    match task.as_str() {
        "demo" => demo(&tools),
        "test" => test(&tools, &args),
        "lint" => lint(&tools),
        "build" => build(&tools, &args),
        "bench" => bench(&tools, &args),
        "bench-stores" => bench_stores(&tools, &args),
        "test-install" => packages::test_install(&tools, &args),
        "fuzz" => probes::fuzz(&tools, &args),
        "mutants" => probes::mutants(&tools, &args),
        "test-s3" => test_s3(&tools),
        "cargo" => run(tools.cargo().args(args)),
        _ => bail!("{USAGE}"),
    }
}

fn demo(tools: &Tools) -> Result<()> {
    run(tools.cargo().arg("build").args(VECTORS).args(["--bins", "--examples"]))?;
    let mut demo = tools.command(tools.built("debug/examples/demo"));
    run(demo.arg(tools.built("debug/vectorpin")).arg(tools.target.join("demo")))
}

fn test(tools: &Tools, args: &[String]) -> Result<()> {
    let lints = args.first().is_some_and(|it| it == "--lint");
    // First, so that a missing tool shows before the long build and not after it.
    let (mut python, node) = (tools.python()?, tools.node()?);
    let checker = tools.built("tools/checker");
    run(tools.go("go")?.args(["build", "-o"]).arg(&checker))?;
    python.env("POSTGRES", tools.postgres()?).env("GO_CHECKER", checker).env("NODE", &node);
    python.env("NGINX_PROGRAM", tools.nginx()?).env("SOFTHSM_MODULE", tools.softhsm()?);
    python.env("PEERS", tools.peers()?);
    let chromium = tools.chromium()?;
    for packages in [&AGENTS[..], &VECTORS] {
        run(tools.cargo().arg("test").args(packages))?;
        run(tools.cargo().arg("build").args(packages).args(["--bins", "--examples"]))?;
    }
    run(tools.cargo().arg("build").args(RUST_PEER).arg("--target-dir").arg(&tools.target))?;
    packages::build_in_place(tools, "debug")?;
    let programs = tools.target.join("debug");
    run(tools
        .command(node)
        .current_dir(tools.root.join("tests/node"))
        .env("PROGRAMS", &programs)
        .env("CHROMIUM", chromium)
        .arg("--test"))?;
    python.env("PROGRAMS", programs).env("RUST_PEER", tools.built("debug/rust-peer"));
    // pytest keeps barely one core busy, and nothing that it runs needs cargo.
    thread::scope(|scope| {
        let linting = lints.then(|| scope.spawn(|| lint(tools)));
        run(python.args(["-m", "pytest"]).args(&args[usize::from(lints)..]))?;
        linting.map_or(Ok(()), |it| it.join().unwrap_or_else(|_| bail!("lint panicked")))
    })
}

fn lint(tools: &Tools) -> Result<()> {
    run(tools.cargo().args(["fmt", "--all", "--check"]))?;
    for [_, manifest] in [RUST_PEER, FUZZ] {
        run(tools.cargo().args(["fmt", "--check", manifest]))?;
    }
    for args in [&["ruff", "check"][..], &["ruff", "format", "--check"], &["mypy"]] {
        run(tools.python()?.arg("-m").args(args))?;
    }
    run(tools.command(tools.node()?).arg("node_modules/eslint/bin/eslint.js"))?;
    run(tools.command(tools.node()?).args([
        "node_modules/typescript/bin/tsc",
        "-p",
        "bindings/node",
    ]))?;
    run(tools.go("go")?.arg("vet"))?;
    let unformatted = tools.go("gofmt")?.args(["-l", "."]).output()?.stdout;
    ensure!(unformatted.is_empty(), "gofmt would change {}", String::from_utf8_lossy(&unformatted));
    run(tools.cargo_deny()?.args(["--locked", "check", "licenses", "bans", "sources"]))?;
    let without_lancedb = ["--locked", "--package", "pinproof-vectorpin", "--no-default-features"];
    let xtask = ["--locked", "--package", "xtask"];
    let vectors = [&VECTORS[..], &[BENCH]].concat();
    for packages in [&xtask[..], &RUST_PEER, &FUZZ, &without_lancedb, &AGENTS, &BINDINGS, &vectors]
    {
        let mut clippy = tools.cargo();
        clippy.arg("clippy").args(packages).arg("--target-dir").arg(&tools.target);
        run(clippy.args(["--all-targets", "--", "-D", "warnings"]))?;
    }
    // With the features that clippy has just checked, so that nothing is compiled again.
    for packages in [&AGENTS[..], &VECTORS] {
        let mut doc = tools.cargo();
        run(doc.env("RUSTDOCFLAGS", "-D warnings").args(["doc", "--no-deps"]).args(packages))?;
    }
    Ok(())
}

fn build(tools: &Tools, args: &[String]) -> Result<()> {
    run(tools.cargo().args(["build", "--release"]).args(VECTORS).args(args))?;
    eprintln!("Built {}", tools.built("release/vectorpin").display());
    Ok(())
}

fn bench(tools: &Tools, args: &[String]) -> Result<()> {
    let mut python = tools.python()?;
    python
        .env("NGINX_PROGRAM", tools.nginx()?)
        .env("NODE", tools.node()?)
        .env("WRK", tools.wrk()?)
        .env("PEERS", tools.peers()?);
    // In one command, since an example turns on other features and would build it all again.
    let agents = [&AGENTS[..], &["--bins", "--example=scan"]].concat();
    for packages in [&[&VECTORS[..], &[BENCH]].concat()[..], &agents, &RUST_PEER] {
        let mut build = tools.cargo();
        run(build
            .args(["build", "--release"])
            .args(packages)
            .arg("--target-dir")
            .arg(&tools.target))?;
    }
    packages::build_in_place(tools, "release")?;
    python.env(
        "PYTHONPATH",
        env::join_paths(["tests", "bindings/python"].map(|it| tools.root.join(it)))?,
    );
    run(python.env("PROGRAMS", tools.target.join("release")).arg("bench/main.py").args(args))
}

fn bench_stores(tools: &Tools, args: &[String]) -> Result<()> {
    let mut python = tools.python()?;
    build(tools, &[])?;
    python.env("POSTGRES", tools.postgres()?).env("PYTHONPATH", tools.root.join("tests"));
    run(python.env("PROGRAMS", tools.target.join("release")).arg("bench/stores.py").args(args))
}

fn test_s3(tools: &Tools) -> Result<()> {
    let (mut python, server) = (tools.python()?, tools.conda_program("seaweedfs", "weed")?);
    run(tools.cargo().arg("build").args(VECTORS).args(["--features", "s3"]))?;
    python.env("PROGRAMS", tools.target.join("debug")).env("WEED", server);
    run(python.args(["-m", "pytest", "tests/vectors/slow_s3.py"]))
}
