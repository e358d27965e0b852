//! A file of chunks, as JSON or CSV.

#![no_main]

use pinproof_files::ChunkFile;
use pinproof_fuzz::{file, ok};
use pinproof_store::{Columns, Source};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // Parquet and Feather are read by libraries, which have fuzzers of their own.
    if [&b"PAR1"[..], b"ARROW1"].iter().any(|magic| data.starts_with(magic)) {
        return;
    }
    let Some(chunks) = ok(ChunkFile::open(file("chunks", data), &Columns::default())) else {
        return;
    };
    ok(chunks.open()).into_iter().flatten().map_while(ok).for_each(drop);
});
