//! Completions for a shell.

use std::io::{self, Write};

pub use clap_complete::Shell;

/// Print the script that completes this program's commands and flags in a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    /// Prints the script for the program `P`.
    pub fn run<P: clap::CommandFactory>(&self) -> io::Result<()> {
        print::<P>(self.shell)
    }
}

/// Prints the script for the program `P`.
pub fn print<P: clap::CommandFactory>(shell: Shell) -> io::Result<()> {
    let (mut program, mut script) = (P::command(), Vec::new());
    let name = program.get_name().to_owned();
    // Into memory, since it panics if a write fails.
    clap_complete::generate(shell, &mut program, name, &mut script);
    io::stdout().write_all(&script)
}
