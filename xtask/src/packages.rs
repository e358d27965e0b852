//! Building the Python and Node.js packages, and installing what is shipped.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;

use anyhow::Result;

use crate::tools::{Tools, run};
use crate::{AGENTS, BINDINGS};

/// Builds both native modules, and puts each in its package's folder, where tests import it from.
pub fn build_in_place(tools: &Tools, profile: &str) -> Result<()> {
    let release = (profile == "release").then_some("--release");
    let mut build = tools.command(tools.node()?);
    // Python's own symbols come from the interpreter, which need not have a library to link.
    build.env("PYO3_BUILD_EXTENSION_MODULE", "1").arg("bindings/node/build.mjs");
    // The script passes on all but the `--locked` that it gives itself.
    run(build.args(&BINDINGS[1..]).args(release).arg("--target-dir").arg(&tools.target))?;
    let built = tools.target.join(profile).join(format!("{DLL_PREFIX}pinproof_python{DLL_SUFFIX}"));
    let name = if cfg!(windows) { "_native.pyd" } else { "_native.abi3.so" };
    let module = tools.root.join("bindings/python/pinproof").join(name);
    // Writing over a library that a process has loaded would crash it.
    let _ = fs::remove_file(&module);
    Ok(fs::copy(built, module).map(drop)?)
}

/// `args` go to pytest, so `-k` chooses among the tests.
pub fn test_install(tools: &Tools, args: &[String]) -> Result<()> {
    let mut python = tools.with_protoc(tools.python()?);
    run(tools.cargo().arg("build").args(AGENTS))?;
    python.env("PROGRAMS", tools.target.join("debug")).env("NODE", tools.node()?);
    // The builds that cargo, pip and npm start then share what they compile.
    python.env("CARGO_TARGET_DIR", &tools.target).args(["-m", "pytest"]);
    run(python.args(["tests/shipping/slow_programs.py", "tests/python/slow_install.py"]).args(args))
}
