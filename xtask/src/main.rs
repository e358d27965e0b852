//! `cargo xtask`: builds, tests and benchmarks the workspace, setting up what each task needs.

mod apt;
mod bench;
mod demo;
mod install;
mod lint;
mod probes;
mod release;
mod test;
mod wasm;
mod workspace;

use std::env;

use anyhow::{Result, bail};

use crate::workspace::{Workspace, run};

const USAGE: &str = "\
usage: cargo xtask TASK

  demo [--lancedb]  sign, search, tamper and audit real embeddings; issue and verify a credential
  test [ARGS]       run every test; ARGS go to pytest, but for a first --lint, which also lints
  lint              rustfmt, ruff, mypy, eslint, tsc, go vet, cargo deny, clippy and rustdoc
  advisories        fetch the RustSec database, and check the dependencies against it
  build [ARGS]      build vectorpin for release; ARGS, such as --features s3, go to cargo
  wasm              build the WebAssembly part of the npm package, and the static page
  dist              build the programs, the wheel and the npm package of a release (slow)
  bench [ARGS]      measure the programs and libraries beside their peers (slow)
  bench-stores      measure vectorpin against bare reads of PostgreSQL and Chroma (slow)
  fuzz [TARGETS]    fuzz each parser for five minutes (slow)
  mutants [ARGS]    check that the tests catch changes to the verifiers; ARGS go to cargo-mutants (slow)
  test-install      install the programs and the packages elsewhere, and run them (slow)
  test-s3           test a build with the feature s3 against a local S3 server (slow)
  cargo ARGS        run any cargo command, with protoc provided";

fn main() -> Result<()> {
    if env::current_exe()?.file_stem().is_some_and(|name| name == "rustdoc") {
        return lint::rustdoc();
    }
    let mut args = env::args().skip(1);
    let (task, args): (_, Vec<_>) = (args.next().unwrap_or_default(), args.collect());
    let workspace = &Workspace::new()?;
    match task.as_str() {
        "demo" => demo::demo(workspace, &args),
        "test" => test::test(workspace, &args),
        "lint" => lint::lint(workspace),
        "advisories" => lint::advisories(workspace),
        "build" => release::build(workspace, &args),
        "wasm" => wasm::build(workspace, false),
        "dist" => release::dist(workspace),
        "bench" => bench::bench(workspace, &args),
        "bench-stores" => bench::bench_stores(workspace, &args),
        "fuzz" => probes::fuzz(workspace, &args),
        "mutants" => probes::mutants(workspace, &args),
        "test-install" => test::test_install(workspace, &args),
        "test-s3" => test::test_s3(workspace),
        "cargo" => run(workspace.cargo_with_protoc()?.args(args)),
        _ => bail!("{USAGE}"),
    }
}
