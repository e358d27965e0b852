//! A manifest, or the gate's configuration; and after a zero byte, a call's arguments.

#![no_main]

use std::path::Path;

use pinproof_fuzz::{file, halves, ok};
use pinproof_gate::Config;
use pinproof_gate::contract::Contract;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (toml, arguments) = halves(data);
    ok(Config::parse(&String::from_utf8_lossy(toml), Path::new("/")));
    if let Some(contract) = ok(Contract::read(&file("tool.clad.toml", toml))) {
        assert_eq!(contract.schema()["name"], contract.name());
        ok(contract.preview(&serde_json::from_slice(arguments).unwrap_or_default()));
    }
});
