//! The slow tasks that look for what the tests miss.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::workspace::{Workspace, run};

const FUZZ_SECONDS: &str = "300";

/// Runs the named targets, or all, for five minutes each. What they learn is kept for the next run.
pub fn fuzz(workspace: &Workspace, names: &[String]) -> Result<()> {
    let (home, mut targets) = (workspace.target.join("fuzz"), names.to_vec());
    if targets.is_empty() {
        for file in fs::read_dir(workspace.root.join("fuzz/fuzz_targets"))? {
            targets.push(file?.path().file_stem().context("no name")?.to_string_lossy().into());
        }
    }
    workspace.require(&[])?;
    run(workspace.python()?.arg("fuzz/seeds.py").arg(home.join("corpus")))?;
    let mut failed = Vec::new();
    for target in targets {
        let mut fuzz = workspace.cargo_tool("fuzz")?;
        // Symbols make a crash readable, and a lower level saves more building than it costs fuzzing.
        fuzz.envs([
            ("CARGO_PROFILE_RELEASE_STRIP", "false"),
            ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1"),
        ]);
        // A sanitizer needs a nightly compiler, and the parsers have no unsafe code.
        fuzz.args(["run", "--sanitizer=none", "--target-dir"]).arg(&home).arg(&target);
        fuzz.arg(home.join("corpus").join(&target)).arg("--");
        fuzz.arg(format!("-max_total_time={FUZZ_SECONDS}"));
        fuzz.args([
            "-timeout=5",
            "-rss_limit_mb=1024",
            "-malloc_limit_mb=256",
            "-print_final_stats=1",
        ]);
        failed.extend(run(&mut fuzz).err().map(|_| target));
    }
    ensure!(failed.is_empty(), "see fuzz/artifacts for {}", failed.join(", "));
    Ok(())
}

/// `.cargo/mutants.toml` says what is mutated.
pub fn mutants(workspace: &Workspace, args: &[String]) -> Result<()> {
    let round = |options: &[&str], tests: &[&str]| {
        let mut mutants = workspace.cargo_tool("mutants")?;
        // Each job builds in a copy of its own, and only what a mutant changes.
        mutants.env_remove("CARGO_TARGET_DIR").env("CARGO_INCREMENTAL", "1");
        mutants.args(options).args(tests.iter().map(|test| format!("--cargo-arg={test}")));
        run(mutants.arg("--output").arg(&workspace.target).args(args))
    };
    // Most mutants fall to the tests of their own part, which take half as long to build as all do.
    // What these rounds miss, the last tries again.
    let _ = round(&["--re=/agent/"], &["--test=agent", "--test=vectors"]);
    let _ = round(&["--iterate", "--re=/(keys|seal|vector)/"], &["--lib"]);
    let _ = round(&["--iterate", "--re=/(seal|vector)/"], &["--test=seals", "--test=vectors"]);
    round(&["--iterate"], &["--lib", "--tests"])
}
