//! Files as people save them, and files that are broken.

#![allow(clippy::unwrap_used)]

use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use pinproof_core::vector::Dtype;
use pinproof_files::{ChunkFile, FileError, Floats, Problem, VectorFile};
use pinproof_store::{Columns, Source};

fn with_file<T>(content: impl AsRef<[u8]>, read: impl FnOnce(PathBuf) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), content).unwrap();
    read(folder.path().join("input"))
}

fn chunks(content: impl AsRef<[u8]>) -> Result<Vec<RecordBatch>, FileError> {
    with_file(content, |path| {
        let file = ChunkFile::open(path, &Columns::default())?;
        Ok(Source::open(&file).unwrap().map(Result::unwrap).collect())
    })
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn csv_reads_the_same_however_it_was_saved() {
    let plain = "id,text\n007,\" é \"\"x\"\"\"\nb,y\n";
    let clean = chunks(plain).unwrap();
    assert_eq!(clean[0]["id"].as_string::<i32>().value(0), "007");
    assert_eq!(clean[0]["text"].as_string::<i32>().value(0), " é \"x\"");
    for saved in [
        format!("\u{feff}{plain}"),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace('\n', "\n\n,\n"),
        plain.replace('\n', ",,\n"),
        plain.replace(',', ";"),
        plain.replace(',', "\t"),
        plain.trim_end().into(),
        format!("sep=|\nExport of chunks, 2026, draft\n\n{}", plain.replace(',', "|")),
    ] {
        assert_eq!(chunks(&saved).unwrap(), clean, "{saved:?}");
    }
    assert_eq!(chunks(utf16(plain)).unwrap(), clean);
}

#[test]
fn json_lines_keep_their_values_however_they_were_saved() {
    let plain = concat!(
        r#"{"id": 9007199254740993, "text": "a\r\n", "score": 1, "tags": [1e2], "big": 1e999}"#,
        "\n",
        r#"{"text": "b", "id": 2, "score": 0.5, "new": true}"#,
    );
    let clean = chunks(plain).unwrap();
    let types: Vec<_> =
        clean[0].columns().iter().map(|column| column.data_type().clone()).collect();
    use DataType::{Binary, Boolean, Float64, Int64, Utf8};
    // The last says which of the others each row does not mention.
    assert_eq!(types, [Int64, Utf8, Float64, Utf8, Utf8, Boolean, Binary]);
    assert_eq!(
        clean[0]["tags"].as_string::<i32>().iter().collect::<Vec<_>>(),
        [Some("[1e2]"), None]
    );
    for separator in ["\r\n", "\r", "\n \n", "\n\u{feff}"] {
        assert_eq!(chunks(plain.replace('\n', separator)).unwrap(), clean, "{separator:?}");
    }
    assert_eq!(chunks(utf16(plain)).unwrap(), clean);
}

#[test]
fn a_broken_file_is_refused_with_its_line_and_cause() {
    let cases: [(&[u8], Option<u64>, &str); 12] = [
        (b"id, text\na, b\n", Some(1), "a space follows each separator"),
        (b"id,text\r\na,x\r\n\r\nb,\"open\r\nc,y\r\n", Some(4), "never closed"),
        (b"id,text\na,one, two\n", Some(2), "3 fields, and the header has 2"),
        (b"id,text\na\n", Some(2), "1 fields, and the header has 2"),
        (b"id,text\na,caf\xe9\n", Some(2), "not UTF-8"),
        (b"id,text\n", None, "no rows"),
        (b"{\"id\": 1}\n{\"id\": 2, \"\\u0069d\": 3}", Some(2), "\"id\" is given twice"),
        (b"{\"id\": 1.5}", Some(1), "a string or an integer"),
        (b"{\"id\": 1, \"text\": [\"a\"]}", Some(1), "\"text\" must be a string"),
        (b"{\"id\": 1}\n\n{\"id\":", Some(3), "one JSON object"),
        (b"[{\"id\": 1},\n2]", Some(2), "a JSON array"),
        (b"PAR1 and then nothing", None, "Parquet"),
    ];
    for (content, line, cause) in cases {
        let error = chunks(content).unwrap_err();
        assert!(error.line == line && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let long = "x".repeat(65 << 20);
    for start in ["id,text\na,\"", "{\"text\": \""] {
        assert!(matches!(chunks([start, &long].concat()).unwrap_err().problem, Problem::TooLong));
    }
    let wide: String = (0..1001).map(|column| format!("{{\"c{column}\": 1}}\n")).collect();
    assert!(matches!(chunks(wide).unwrap_err().problem, Problem::TooManyColumns));
}

#[test]
fn a_npy_header_is_not_believed() {
    for (descr, shape, cause) in [
        ("<f4", "(1000000000, 384)", "calls for 1536000000000 bytes of data, and it has 8"),
        ("<f8", "(18446744073709551615, 1048576)", "calls for"),
        ("<f4", "(0x10000000000, 0x10000000000)", "calls for"),
        ("<f4", &format!("{}1{}", "(".repeat(99), ",)".repeat(99)), "records"),
        ("<f4", "(2L, 1L)", "holds 2 vectors"),
        ("<f4", "(2, 0)", "not 0"),
        ("<f4", "(1, 1, 2)", "3 axes"),
        ("<f4", "(2, 1)", "holds 2 vectors"),
        ("|O", "(1,)", "pickled"),
        ("<c8", "(1,)", "\"<c8\""),
    ] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
        let error = with_file(npy(&header, &[0; 8]), VectorFile::read).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn decimals_are_rounded_once() {
    // Just above the midpoint of two f32 values, and rounded onto it by an f64.
    let file =
        with_file(utf16("[1.00000005960464477539062500000001]\r\n"), VectorFile::read).unwrap();
    assert_eq!(file.floats(Dtype::F32), &Floats::F32(vec![1.0 + f32::EPSILON]));
    assert_eq!(file.floats(Dtype::F64).to_f32(), [1.0]);
}
