//! The part of `protoc` that build scripts use, on the pure-Rust compiler `protox`.
//!
//! LanceDB compiles its protobuf files while it builds. Standing in for `protoc` means that
//! nobody has to install it, and that no prebuilt binary enters the build.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, bail};

/// Compiles the files that the arguments name into a descriptor set.
fn main() -> Result<()> {
    let mut args = env::args().skip(1);
    let (mut includes, mut files, mut output) = (Vec::new(), Vec::new(), None);
    let (mut imports, mut source_info) = (false, false);
    while let Some(arg) = args.next() {
        let mut path = || args.next().map(PathBuf::from).context("a flag lacks its path");
        match arg.as_str() {
            "-I" => includes.push(path()?),
            "-o" => output = Some(path()?),
            "--include_imports" => imports = true,
            "--include_source_info" => source_info = true,
            "--experimental_allow_proto3_optional" => {}
            flag if flag.starts_with('-') => bail!("{flag} needs the real protoc: set PROTOC"),
            file => files.push(PathBuf::from(file)),
        }
    }
    let descriptors = protox::Compiler::new(includes)?
        .include_imports(imports)
        .include_source_info(source_info)
        .open_files(files)?
        .encode_file_descriptor_set();
    Ok(fs::write(output.context("-o is required")?, descriptors)?)
}
