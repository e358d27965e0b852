//! The command line.

use std::ffi::OsString;
use std::{env, process};

use clap::error::{ContextKind, ContextValue};
use pinproof_core::encoding::Printable;

use crate::output::note;

/// As `P::parse`, except that a refusal quotes no control character and no secret. PEM starts with dashes, so clap
/// would take one that was pasted for an unknown flag, and print it.
pub fn parse<P: clap::Parser>() -> P {
    parse_or_exit(2)
}

/// As [`parse`], with this exit code for bad usage.
pub fn parse_or_exit<P: clap::Parser>(code: i32) -> P {
    parse_from(env::args_os().collect(), code)
}

/// As [`parse_or_exit`], for these `arguments` in place of the process's own.
pub fn parse_from<P: clap::Parser>(arguments: Vec<OsString>, code: i32) -> P {
    if arguments.iter().any(|argument| argument.to_string_lossy().contains("PRIVATE KEY-----")) {
        note(format_args!("error: {}", pinproof_signer::KeySource::KEY_IN_ARGUMENT));
        process::exit(code);
    }
    P::try_parse_from(arguments).unwrap_or_else(|mut error| {
        for kind in
            [ContextKind::InvalidValue, ContextKind::InvalidArg, ContextKind::InvalidSubcommand]
        {
            if let Some(ContextValue::String(text)) = error.get(kind).cloned() {
                let shown = Printable::new(&text).to_string();
                if shown != text {
                    // A tip repeats the value.
                    error.remove(ContextKind::Suggested);
                    error.insert(kind, ContextValue::String(shown));
                }
            }
        }
        if !error.to_string().contains("pin-value") {
            let _ = error.print();
            process::exit(if error.use_stderr() { code } else { 0 });
        }
        note(format_args!("error: {}, in an argument that holds a PIN", error.kind()));
        process::exit(code);
    })
}
