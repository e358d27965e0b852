//! Writes rows to both files.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Schema};
use pinproof_store::adapter::{VECTOR, ids_of, json, marks};
use pinproof_store::{Error, Metric};

use super::faiss::Faiss;
use super::matrix::{Matrix, Revision, is_named_npy};
use super::side::{self, Matcher};
use super::{IS_DOT, RECORD, pair};
use crate::npy::Element;
use crate::stores::replace::FileVersion;

struct InputRow<'a> {
    id: String,
    record: &'a str,
    /// Little-endian.
    vector: Vec<u8>,
}

fn given<'a>(batch: &'a RecordBatch, id_column: &str) -> Result<Vec<InputRow<'a>>, Error> {
    let column = |name| Ok::<_, Error>(batch.column(batch.schema_ref().index_of(name)?));
    let (records, vectors) =
        (column(RECORD)?.as_string::<i32>(), column(VECTOR)?.as_fixed_size_list());
    let size = vectors.value_type().primitive_width().unwrap_or(1);
    let row = |(row, id): (usize, Option<String>)| {
        let data = vectors.value(row).to_data();
        let mut vector = data.buffers()[0][data.offset() * size..][..data.len() * size].to_vec();
        if cfg!(target_endian = "big") {
            vector.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        InputRow { id: id.unwrap_or_default(), record: records.value(row), vector }
    };
    Ok(ids_of(batch, id_column)?.into_iter().enumerate().map(row).collect())
}

fn id_of(record: &str, id_column: &str) -> Result<Option<String>, Error> {
    let schema = Arc::new(Schema::new(vec![marks::rest(RECORD)]));
    let batch = RecordBatch::try_new(schema, vec![Arc::new(StringArray::from(vec![record]))])?;
    Ok(ids_of(&batch, id_column)?.pop().flatten())
}

/// The side file is replaced first. If that is all that happens, its new records lack vectors, which
/// an audit reports and the same job supplies.
pub(super) fn upsert(
    (vectors, side): (&FileVersion, &FileVersion),
    id_column: &str,
    batches: &[RecordBatch],
) -> Result<(), Error> {
    let Some(first) = batches.first() else { return Ok(()) };
    let given = batches.iter().map(|batch| given(batch, id_column));
    let given: Vec<_> = given.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    let by_id: HashMap<_, _> = given.iter().map(|row| (&*row.id, row)).collect();
    let matrix = vectors.exists().then(|| Matrix::open(vectors)).transpose()?;
    let mut matcher = Matcher::new(matrix.as_ref());
    let mut revision = start(matrix, vectors, first)?;
    let mismatch = |why: String| Error::store(format!("{} {why}", side.path.display()));

    let (mut replacement, mut seen_ids) = (side.replacement()?, HashSet::new());
    let mut put =
        |revision: &mut Revision, old: &str, position: Option<u64>, new: Option<&InputRow>| {
            let merged = new.and_then(|new| json::merged(old, new.record));
            let record = merged.as_deref().unwrap_or(old);
            match (new, position) {
                (Some(new), Some(position)) => {
                    drop(revision.changes.insert(position, new.vector.clone()))
                }
                (Some(new), None) => revision.append(side::label(record), &new.vector),
                (None, None) if revision.is_positional() => {
                    return Err(mismatch(
                        "has records with no vector, which the input does not supply".into(),
                    ));
                }
                (None, _) => {}
            }
            Ok(writeln!(replacement, "{record}").map_err(|error| side.error(error))?)
        };
    for record in side::records(side)? {
        let record = record?;
        let position = matcher.find(&record);
        let label = position.map(|position| {
            revision.labels().map_or(position as i64, |labels| labels[position as usize])
        });
        let id = id_of(&side::with_id(&record, label), id_column)?;
        let new = id.and_then(|id| by_id.get(&*id).copied());
        if let Some(new) =
            new.filter(|new| !revision.is_positional() && side::changes_label(&record, new.record))
        {
            return Err(mismatch(format!(
                "has another faiss_id for {:?} than the input gives",
                new.id
            )));
        }
        seen_ids.extend(new.map(|new| &new.id));
        put(&mut revision, &record, position, new)?;
    }
    if revision.is_positional() && matcher.unmatched().next().is_some() {
        return Err(mismatch(
            "has fewer records than there are vectors; record i must be for vector i".into(),
        ));
    }
    for new in given.iter().filter(|new| !seen_ids.contains(&new.id)) {
        put(&mut revision, "{}", None, Some(new))?;
    }
    if let Some(label) = revision.repeated_label() {
        return Err(mismatch(format!("would give the index's id {label} to two vectors")));
    }
    let (new_vectors, _lock) = (revision.write(vectors)?, pair::lock(&vectors.path));
    replacement.commit().and_then(|()| new_vectors.commit())
}

fn start(
    old: Option<Matrix>,
    version: &FileVersion,
    rows: &RecordBatch,
) -> Result<Revision, Error> {
    let (changes, removed) = Default::default();
    if let Some(Matrix { vectors, faiss, .. }) = old {
        let (element, dimensions, rows) = (vectors.element, vectors.dimensions, vectors.rows);
        return Ok(Revision {
            old: Some(vectors),
            faiss,
            element,
            dimensions,
            rows,
            changes,
            removed,
        });
    }
    let field = rows.schema_ref().field_with_name(VECTOR)?;
    let DataType::FixedSizeList(item, size) = field.data_type() else {
        return Err(Error::store("the vectors are not of one length"));
    };
    let metric = if field.metadata().contains_key(IS_DOT) { Metric::Dot } else { Metric::L2 };
    let faiss = (!is_named_npy(version)).then(|| Faiss::flat(metric));
    let element = Element::for_floats(item.data_type());
    Ok(Revision {
        old: None,
        faiss,
        element,
        dimensions: *size as usize,
        rows: 0,
        changes,
        removed,
    })
}

impl Revision {
    fn labels(&self) -> Option<&Vec<i64>> {
        self.faiss.as_ref()?.labels.as_ref()
    }

    fn is_positional(&self) -> bool {
        self.labels().is_none()
    }

    fn append(&mut self, label: Option<i64>, vector: &[u8]) {
        if let Some(labels) = self.faiss.as_mut().and_then(|faiss| faiss.labels.as_mut()) {
            labels.push(label.unwrap_or(-1));
        }
        self.changes.insert(self.rows, vector.into());
        self.rows += 1;
    }

    /// An id that an appended vector shares with another.
    fn repeated_label(&self) -> Option<i64> {
        let (old, new) = self.labels()?.split_at(self.old.as_ref()?.rows as usize);
        let mut seen: HashSet<_> = old.iter().collect();
        new.iter().find(|label| !seen.insert(label)).copied()
    }
}
