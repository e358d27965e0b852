//! Writes the next version of a Parquet file.
//!
//! Arrow's types are not Parquet's, and a round trip through them can change a column. So a column
//! that does not change is copied as bytes, and the file's own schemas are kept.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::iter;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow_cast::cast;
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use arrow_select::{filter::filter_record_batch, interleave::interleave, zip::zip};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::arrow_writer::{
    ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, ArrowWriter, encode_arrow_schema,
};
use parquet::basic::{Compression, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};
use pinproof_store::Error;
use pinproof_store::adapter::ids_of;

use super::Table;
use crate::chunks::open_regular;
use crate::stores::pins::PinQueue;
use crate::stores::replace::{FileVersion, Replacement};

/// A row group is held in memory until it is written.
const ROW_GROUP_BYTES: usize = 64 << 20;

fn write_error(error: ParquetError) -> Error {
    Error::store(format!("cannot write the Parquet file: {error}"))
}

/// A file of `batches`, whose columns are those of `schema`.
fn encode(
    version: &FileVersion,
    schema: &SchemaRef,
    options: ArrowWriterOptions,
    batches: impl Iterator<Item = Result<Vec<ArrayRef>, Error>>,
) -> Result<(), Error> {
    let mut writer =
        ArrowWriter::try_new_with_options(version.replacement()?, schema.clone(), options)
            .map_err(write_error)?;
    for columns in batches {
        writer.write(&RecordBatch::try_new(schema.clone(), columns?)?).map_err(write_error)?;
        if writer.memory_size() > ROW_GROUP_BYTES {
            writer.flush().map_err(write_error)?;
        }
    }
    writer.into_inner().map_err(write_error)?.commit()
}

pub(super) fn create(
    version: &FileVersion,
    schema: &SchemaRef,
    rows: Vec<RecordBatch>,
) -> Result<(), Error> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let batches = rows.into_iter().map(|batch| Ok(batch.into_parts().1));
    encode(version, schema, ArrowWriterOptions::new().with_properties(properties), batches)
}

impl Table {
    fn stored(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    fn entries(&self) -> Vec<KeyValue> {
        self.metadata.file_metadata().key_value_metadata().cloned().unwrap_or_default()
    }

    fn properties(&self, entries: Vec<KeyValue>) -> WriterProperties {
        let first = self.metadata.row_groups().first().and_then(|group| group.columns().first());
        let compression = first.map_or(Compression::SNAPPY, |column| column.compression());
        WriterProperties::builder()
            .set_compression(compression)
            // Copied columns have no page indices, and the writer needs all to have them or none.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(Some(entries))
            .build()
    }

    /// A file with the columns of `schema` and `stored`. Those that `is_fresh` names come from
    /// `fresh`, given a row group's number, and the others are copied.
    fn splice(
        &self,
        (schema, stored, entries): (SchemaRef, &SchemaDescriptor, Vec<KeyValue>),
        is_fresh: impl Fn(&str) -> bool,
        mut fresh: impl FnMut(
            usize,
            &Field,
            &mut dyn FnMut(ArrayRef) -> Result<(), Error>,
        ) -> Result<(), Error>,
    ) -> Result<Replacement, Error> {
        let old =
            open_regular(&self.version.path).map_err(|problem| self.version.error(problem))?;
        let properties = Arc::new(self.properties(entries));
        let mut file = SerializedFileWriter::new(
            self.version.replacement()?,
            stored.root_schema_ptr(),
            properties,
        )
        .map_err(write_error)?;
        let factory = ArrowRowGroupWriterFactory::new(&file, schema.clone());
        for (number, group) in self.metadata.row_groups().iter().enumerate() {
            let mut writers =
                factory.create_column_writers(number).map_err(write_error)?.into_iter();
            let mut out = file.next_row_group().map_err(write_error)?;
            for (root, field) in schema.fields().iter().enumerate() {
                let leaves = (0..stored.num_columns())
                    .filter(|&leaf| stored.get_column_root_idx(leaf) == root);
                let mut writers: Vec<_> = writers.by_ref().take(leaves.count()).collect();
                if is_fresh(field.name()) {
                    fresh(number, field, &mut |values| {
                        let mut leaves = writers
                            .iter_mut()
                            .zip(compute_leaves(field, &values).map_err(write_error)?);
                        leaves
                            .try_for_each(|(writer, leaf)| writer.write(&leaf))
                            .map_err(write_error)
                    })?;
                    let mut chunks = writers.into_iter().map(|writer| writer.close());
                    chunks
                        .try_for_each(|chunk| chunk?.append_to_row_group(&mut out))
                        .map_err(write_error)?;
                    continue;
                }
                for chunk in group
                    .columns()
                    .iter()
                    .filter(|chunk| chunk.column_path().parts()[0] == *field.name())
                {
                    let copied = ColumnCloseResult {
                        bytes_written: chunk.compressed_size() as u64,
                        rows_written: group.num_rows() as u64,
                        metadata: chunk.clone(),
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    };
                    out.append_column(&old, copied).map_err(write_error)?;
                }
            }
            out.close().map_err(write_error)?;
        }
        file.into_inner().map_err(write_error)
    }

    pub(super) fn add_columns(&self, added: Vec<Field>) -> Result<(), Error> {
        let is_added = |name: &str| added.iter().any(|new| new.name() == name);
        let extended = |old: &Schema| {
            let kept = old.fields().iter().filter(|field| !is_added(field.name())).cloned();
            let fields: Vec<_> = kept.chain(added.iter().cloned().map(Arc::new)).collect();
            Schema::new_with_metadata(fields, old.metadata().clone())
        };
        let new = ArrowSchemaConverter::new()
            .convert(&Schema::new(added.clone()))
            .map_err(write_error)?;
        let root = self.stored().root_schema();
        let kept = root.get_fields().iter().filter(|field| !is_added(field.name()));
        let fields = kept.chain(new.root_schema().get_fields()).cloned().collect();
        let root = Type::group_type_builder(root.name())
            .with_fields(fields)
            .build()
            .map_err(write_error)?;
        // Arrow's readers find time zones and the like here, if it lists every column.
        let mut entries = self.entries();
        for entry in entries.iter_mut().filter(|entry| entry.key == ARROW_SCHEMA_META_KEY) {
            let bytes = BASE64_STANDARD
                .decode(entry.value.take().unwrap_or_default())
                .map_err(Error::store)?;
            let hinted = arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes)?;
            entry.value = Some(encode_arrow_schema(&extended(&hinted)));
        }
        let next =
            (Arc::new(extended(&self.schema)), &SchemaDescriptor::new(Arc::new(root)), entries);
        let replacement = self.splice(next, is_added, |group, field, write| {
            let mut starts =
                (0..self.metadata.row_group(group).num_rows()).step_by(crate::chunks::BATCH_ROWS);
            let rows = |start| {
                crate::chunks::BATCH_ROWS
                    .min((self.metadata.row_group(group).num_rows() - start) as usize)
            };
            starts.try_for_each(|start| write(new_null_array(field.data_type(), rows(start))))
        });
        replacement?.commit()
    }

    pub(super) fn with_pins(&self, column: &str, mut pins: PinQueue) -> Result<Replacement, Error> {
        let (mut positions, next) = (0.., (self.schema.clone(), self.stored(), self.entries()));
        self.splice(
            next,
            |name| name == column,
            |group, _, write| {
                for batch in self.read(Some(&[column.into()]), Some(group))? {
                    let old = batch?.column(0).clone();
                    let new: StringArray =
                        positions.by_ref().take(old.len()).map(|index| pins.take(index)).collect();
                    let is_new: BooleanArray = new.iter().map(|pin| Some(pin.is_some())).collect();
                    write(zip(&is_new, &cast(&new, old.data_type())?, &old)?)?;
                }
                Ok(())
            },
        )
    }

    /// New rows take writing every column again, which Arrow cannot do for a few old encodings.
    pub(super) fn check_rewritable(&self) -> Result<(), Error> {
        let converted = ArrowSchemaConverter::new().convert(&self.schema).map_err(write_error)?;
        let is_compatible = |(old, new): &(&ColumnDescPtr, &ColumnDescPtr)| {
            let levels = |column: &ColumnDescPtr| (column.max_def_level(), column.max_rep_level());
            let is_same_type = old.physical_type() == new.physical_type();
            levels(old) == levels(new)
                && match old.physical_type() {
                    Physical::FIXED_LEN_BYTE_ARRAY => {
                        !is_same_type || old.type_length() == new.type_length()
                    }
                    Physical::INT32 | Physical::INT64 => true,
                    _ => is_same_type,
                }
        };
        match self
            .stored()
            .columns()
            .iter()
            .zip(converted.columns())
            .find(|pair| !is_compatible(pair))
        {
            Some((old, _)) => Err(Error::store(format!(
                "the column {} is stored as {}, in a way that cannot be written again unchanged; add \
                 the rows with the tool that wrote the file, then sign",
                old.path(),
                old.physical_type()
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn upsert(&self, id_column: &str, new: &[RecordBatch]) -> Result<(), Error> {
        let mut positions_by_id = HashMap::new();
        for (index, batch) in new.iter().enumerate() {
            let ids = ids_of(batch, id_column)?.into_iter().enumerate();
            positions_by_id.extend(ids.filter_map(|(row, id)| Some((id?, (index, row)))));
        }
        let unused: Vec<_> =
            new.iter().map(|batch| vec![Cell::new(true); batch.num_rows()]).collect();
        let replace = |old: Result<RecordBatch, Error>| {
            let old = old?;
            let pick = |(row, id): (usize, Option<String>)| match id
                .and_then(|id| positions_by_id.get(&id))
            {
                Some(&(index, new_row)) => {
                    unused[index][new_row].set(false);
                    (index + 1, new_row)
                }
                None => (0, row),
            };
            let picks: Vec<_> =
                ids_of(&old, id_column)?.into_iter().enumerate().map(pick).collect();
            let merge = |(field, old): (&FieldRef, &ArrayRef)| {
                let given = new.iter().filter_map(|batch| batch.column_by_name(field.name()));
                let sources: Vec<_> = iter::once(old).chain(given).map(AsRef::as_ref).collect();
                Ok(if sources.len() == 1 { old.clone() } else { interleave(&sources, &picks)? })
            };
            self.schema.fields().iter().zip(old.columns()).map(merge).collect()
        };
        let added = new.iter().zip(&unused).map(|(batch, unused)| {
            let unused: BooleanArray = unused.iter().map(|flag| Some(flag.get())).collect();
            Ok(padded(&filter_record_batch(batch, &unused)?, &self.schema))
        });
        self.rewrite(self.read(None, None)?.map(replace).chain(added))
    }

    /// Writes the file again without the rows at `positions`.
    pub(super) fn without(&self, positions: &BTreeSet<u64>) -> Result<(), Error> {
        self.check_rewritable()?;
        let mut numbers = 0..;
        self.rewrite(self.read(None, None)?.map(|rows| {
            let rows = rows?;
            let is_kept = |number| Some(!positions.contains(&number));
            let kept: BooleanArray = numbers.by_ref().take(rows.num_rows()).map(is_kept).collect();
            Ok(filter_record_batch(&rows, &kept)?.into_parts().1)
        }))
    }

    fn rewrite(
        &self,
        batches: impl Iterator<Item = Result<Vec<ArrayRef>, Error>>,
    ) -> Result<(), Error> {
        let options = ArrowWriterOptions::new().with_properties(self.properties(self.entries()));
        let options =
            options.with_parquet_schema(self.stored().clone()).with_skip_arrow_metadata(true);
        encode(&self.version, &self.schema, options, batches)
    }
}

/// The columns of `schema`, with nulls for those that `batch` lacks.
fn padded(batch: &RecordBatch, schema: &Schema) -> Vec<ArrayRef> {
    let column = |field: &FieldRef| {
        let nulls = || new_null_array(field.data_type(), batch.num_rows());
        batch.column_by_name(field.name()).map_or_else(nulls, Arc::clone)
    };
    schema.fields().iter().map(column).collect()
}
