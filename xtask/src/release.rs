//! Optimised builds, and the files of a release.

use std::env::consts::{ARCH, OS};
use std::fs;

use anyhow::Result;

use crate::workspace::{RELEASE, Workspace, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROGRAMS: [&str; 4] = ["vectorpin", "agentpin", "agentpin-server", "agentgate"];
const DOCUMENTS: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT"];

pub fn build(workspace: &Workspace, args: &[String]) -> Result<()> {
    run(workspace
        .cargo_with_protoc()?
        .arg("build")
        .args(RELEASE)
        .arg("--bin=vectorpin")
        .args(args))?;
    eprintln!("Built {}", workspace.built("release/vectorpin").display());
    Ok(())
}

/// Fills `target/dist` with this platform's archive of the programs, wheel and npm package.
pub fn dist(workspace: &Workspace) -> Result<()> {
    workspace.require(&[])?;
    let folder = workspace.target.join("dist");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;

    let programs = PROGRAMS.map(|program| format!("--bin={program}"));
    run(workspace.cargo_with_protoc()?.arg("build").args(RELEASE).args(programs))?;
    let archive = folder.join(format!("pinproof-{VERSION}-{OS}-{ARCH}.tar.gz"));
    let mut tar = workspace.command("tar");
    tar.arg("-czf").arg(archive).args(DOCUMENTS);
    run(tar.arg("-C").arg(workspace.target.join("release")).args(PROGRAMS))?;

    let maturin =
        workspace.environment("maturin", "xtask/requirements.txt")?.with_file_name("maturin");
    run(workspace.command(maturin).args(["build", "--release", "--out"]).arg(&folder))?;
    let mut npm = workspace.npm()?;
    npm.current_dir(workspace.root.join("bindings/node"));
    run(npm.args(["pack", "--silent", "--pack-destination"]).arg(&folder))?;
    // npm names it alike on every platform.
    let packed = folder.join(format!("pinproof-{VERSION}.tgz"));
    fs::rename(packed, folder.join(format!("pinproof-npm-{VERSION}-{OS}-{ARCH}.tgz")))?;
    fs::copy(
        workspace.root.join("bindings/node/verify.html"),
        folder.join(format!("pinproof-verify-{VERSION}.html")),
    )?;
    eprintln!("The release is in {}", folder.display());
    Ok(())
}
