//! One vector as `.npy` or JSON, and a `.npy` matrix beside two chunks.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use pinproof_files::{ChunkFile, VectorFile};
use pinproof_fuzz::{file, ok};
use pinproof_store::{Columns, Source};

static CHUNKS: LazyLock<PathBuf> = LazyLock::new(|| file("chunks.csv", b"id,text\na,one\nb,two\n"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = file("vectors", data);
    ok(VectorFile::read(&path));
    let chunks = ChunkFile::open(&*CHUNKS, &Columns::default()).unwrap();
    if let Some(joined) = ok(chunks.with_vectors(path)) {
        let rows: usize = joined.open().unwrap().map(|batch| batch.unwrap().num_rows()).sum();
        assert_eq!(rows, 2);
    }
});
