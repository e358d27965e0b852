//! A file of chunks, as JSON Lines or CSV.

#![no_main]

use pinproof_files::ChunkFile;
use pinproof_fuzz::{file, ok};
use pinproof_store::{Columns, Source};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // Parquet is read by a library, which has fuzzers of its own.
    if data.starts_with(b"PAR1") {
        return;
    }
    let Some(chunks) = ok(ChunkFile::open(file("chunks", data), &Columns::default())) else {
        return;
    };
    ok(chunks.open()).into_iter().flatten().map_while(ok).for_each(drop);
});
