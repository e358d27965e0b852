//! Reads a skill's folder.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use pinproof_core::encoding::Printable;
use pinproof_core::schema::{Rejection, SignedSkill, Skill, Subject};
use pinproof_io::fs::read_if_present;

const MAX_ENTRIES: usize = 100_000;
const CHUNK_BYTES: u64 = 256 << 10;

/// Hashes every file under `folder`. No link is followed.
pub fn read_skill(folder: &Path) -> io::Result<Skill> {
    let (mut skill, mut folders, mut count) = (Skill::default(), vec![String::new()], 0);
    while let Some(prefix) = folders.pop() {
        let path = folder.join(&prefix);
        for entry in path.read_dir().map_err(error_at(&path))? {
            let entry = entry.map_err(error_at(&path))?;
            let (name, kind) = (entry.file_name(), entry.file_type().map_err(error_at(&path))?);
            let relative = format!("{prefix}{}", name.to_string_lossy());
            count += 1;
            if count > MAX_ENTRIES {
                return Err(error_at(folder)(io::Error::other(format!(
                    "it has over {MAX_ENTRIES} entries"
                ))));
            }
            match name.to_str() {
                Some(_) if kind.is_dir() => folders.push(relative + "/"),
                Some(Skill::SIGNATURE) if kind.is_file() && prefix.is_empty() => {}
                Some(_) if kind.is_file() => {
                    let file = File::open(entry.path());
                    file.and_then(|file| {
                        skill.add_file(&relative, file.metadata()?.len(), chunks(file))
                    })
                    .map_err(error_at(&entry.path()))?;
                }
                _ => skill.add_uncovered(&relative),
            }
        }
    }
    Ok(skill)
}

/// The folder and its signature, or why they make no subject to verify.
pub fn read_signed_skill(folder: &Path) -> io::Result<Result<Subject, Rejection>> {
    let (skill, path) = (read_skill(folder)?, folder.join(Skill::SIGNATURE));
    // Opening a pipe of that name would never return.
    let file = match path.symlink_metadata() {
        Ok(found) if found.is_file() => {
            read_if_present(&path, Skill::MAX_SIGNATURE_BYTES).map_err(error_at(&path))?
        }
        _ => None,
    };
    Ok(SignedSkill::parse(skill, file.as_deref()).map(|signed| Subject::Skill(signed.into())))
}

fn chunks(file: File) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        let read = (&file).take(CHUNK_BYTES).read_to_end(&mut chunk);
        read.map(|count| (count > 0).then_some(chunk)).transpose()
    })
}

fn error_at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| {
        io::Error::new(
            cause.kind(),
            format!("cannot read {}: {cause}", Printable::new(&path.to_string_lossy())),
        )
    }
}
