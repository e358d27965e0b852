//! What the program prints with.

pub use pinproof_cli::output::{escape_json, note, say, say_json};

/// Such as `1 row` or `1,200 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}
