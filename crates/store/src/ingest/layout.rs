//! Which column of the input goes where in the table, and as what type.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::{BadRecord, values, vectors};
use crate::{Error, RecordProblem, Role, Signing, cells};

const EXTENSION_KEY: &str = "ARROW:extension:name";

pub(super) struct Layout {
    /// The columns that are written, the pins among them.
    pub schema: SchemaRef,
    /// Those that an existing table does not have yet.
    pub added: Vec<Field>,
    /// The position of the ids in the input.
    pub input_id: usize,
    input: SchemaRef,
    /// For each written column, its position in the input. The pins have none.
    origins: Vec<Option<usize>>,
    vector: String,
}

impl Layout {
    /// `first` is the input's first batch, which is not empty.
    pub fn new(
        first: &RecordBatch,
        table: Option<&Schema>,
        signing: &Signing,
    ) -> Result<Self, Error> {
        let columns = &signing.columns;
        columns.check_distinct(&signing.cover)?;
        let input = rename(first.schema_ref(), table, signing)?;
        let position =
            |role: Role, name| input.index_of(name).map_err(|_| role.missing(&input, name));
        let input_id = position(Role::Id, &columns.id)?;
        position(Role::Text, &columns.text)?;
        position(Role::Vector, &columns.vector)?;
        signing.cover.iter().try_for_each(|name| position(Role::Covered, name).map(drop))?;

        // A column of the type `Null` can hold nothing, so it counts as absent and is replaced.
        let stored = |name: &str| {
            table?.field_with_name(name).ok().filter(|field| !field.data_type().is_null()).cloned()
        };
        let pins = Field::new(&columns.pin, DataType::Utf8, true);
        let incoming =
            input.fields().iter().enumerate().filter(|(_, field)| *field.name() != columns.pin);
        let incoming = incoming.map(|(at, field)| (Some(at), &**field)).chain([(None, &pins)]);
        let (mut written, mut added) = (Vec::new(), Vec::new());
        for (origin, field) in incoming {
            let target = match (stored(field.name()), origin) {
                (Some(target), _) => target,
                (None, Some(at)) if *field.name() == columns.vector => {
                    let data_type =
                        vectors::new_type(field.name(), first.column(at), signing.precision)?;
                    Field::new(field.name(), data_type, true)
                }
                (None, _) => new_field(field),
            };
            if table.is_some() && stored(field.name()).is_none() {
                added.push(target.clone());
            }
            written.push((origin, target));
        }
        if let Some(table) = table {
            written.sort_by_key(|(_, field)| table.index_of(field.name()).unwrap_or(usize::MAX));
        }
        let (origins, fields): (Vec<_>, Vec<_>) = written.into_iter().unzip();
        let schema = Arc::new(Schema::new(fields));
        Role::Pin.require(&schema, &columns.pin)?;
        if let Some(table) = table {
            check_fit(&schema, table, signing)?;
        }
        Ok(Self {
            schema,
            added,
            input_id,
            input: first.schema(),
            origins,
            vector: columns.vector.clone(),
        })
    }

    /// A batch of the input in the table's types, with no pins yet.
    pub fn convert(&self, input: &RecordBatch) -> Result<Result<RecordBatch, BadRecord>, Error> {
        if input.schema_ref().fields() != self.input.fields() {
            return Err(Error::Input("the batches of the input differ in their columns".into()));
        }
        let convert = |(target, origin): (&Arc<Field>, &Option<usize>)| {
            let Some(column) = origin.map(|at| input.column(at)) else {
                let pins = Arc::new(target.as_ref().clone().with_nullable(true));
                return Ok((pins, new_null_array(target.data_type(), input.num_rows())));
            };
            let converted = match *target.name() == self.vector {
                true => vectors::convert(column, target)?,
                false => values::convert(column, target, *origin == Some(self.input_id))?,
            };
            match first_null(&converted).filter(|_| !target.is_nullable()) {
                Some(row) => {
                    Err(BadRecord { row, problem: RecordProblem::Missing(target.name().clone()) })
                }
                None => Ok((target.clone(), converted)),
            }
        };
        let converted = self.schema.fields().iter().zip(&self.origins).map(convert);
        match converted.collect::<Result<(Vec<_>, Vec<_>), _>>() {
            Ok((fields, columns)) => {
                Ok(Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?))
            }
            Err(bad) => Ok(Err(bad)),
        }
    }

    pub fn with_pins(
        &self,
        converted: RecordBatch,
        pins: &StringArray,
    ) -> Result<RecordBatch, Error> {
        let (_, mut columns, _) = converted.into_parts();
        for (column, _) in
            columns.iter_mut().zip(&self.origins).filter(|(_, origin)| origin.is_none())
        {
            *column = cast(pins, column.data_type())?;
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

fn first_null(column: &ArrayRef) -> Option<usize> {
    column.logical_nulls()?.iter().position(|valid| !valid)
}

/// The input's columns, with a header such as ` ID` respelled as the `id` that is wanted.
fn rename(input: &Schema, table: Option<&Schema>, signing: &Signing) -> Result<Schema, Error> {
    let columns = &signing.columns;
    let stored =
        table.into_iter().flat_map(|table| table.fields().iter().map(|field| field.name()));
    let roles = [&columns.id, &columns.vector, &columns.text, &columns.pin];
    let known: Vec<_> = roles.into_iter().chain(&signing.cover).chain(stored).collect();
    let fold = |name: &str| name.trim().to_lowercase();
    let mut fields: Vec<Field> = Vec::new();
    for field in input.fields() {
        let unclaimed = known.iter().filter(|name| input.column_with_name(name).is_none());
        let mut alike = unclaimed.filter(|name| fold(name) == fold(field.name()));
        let name = match alike.next() {
            Some(name) if !known.contains(&field.name()) => name,
            _ => field.name(),
        };
        if fields.iter().any(|earlier| earlier.name() == name) {
            return Err(Error::RepeatedColumn(name.clone()));
        }
        fields.push(field.as_ref().clone().with_name(name));
    }
    Ok(Schema::new(fields))
}

/// A column for values of `input`, in a type that stores return unchanged.
fn new_field(input: &Field) -> Field {
    fn plain(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Utf8View | DataType::Null => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            DataType::Dictionary(_, values) => plain(values),
            other => other.clone(),
        }
    }
    // Other metadata can tell a store to re-encode the column.
    let kept = input
        .metadata()
        .iter()
        .filter(|(key, value)| *key == EXTENSION_KEY && *value == "arrow.uuid");
    let metadata = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
    Field::new(input.name(), plain(input.data_type()), true).with_metadata(metadata)
}

/// Checks that the table can take rows of the `written` columns, and will return what is signed.
fn check_fit(written: &Schema, table: &Schema, signing: &Signing) -> Result<(), Error> {
    let is_left_out = |field: &&Arc<Field>| written.column_with_name(field.name()).is_none();
    if let Some(field) =
        table.fields().iter().filter(is_left_out).find(|field| !field.is_nullable())
    {
        return Err(Error::RequiredColumn(field.name().clone()));
    }
    let columns = &signing.columns;
    // A table without these is not the one that was meant, or names them differently.
    for (role, name) in [(Role::Id, &columns.id), (Role::Vector, &columns.vector)] {
        role.require(table, name)?;
    }
    let stored = cells::element_type(table.field_with_name(&columns.vector)?.data_type());
    if let (Some(stored), Some(asked)) = (stored, signing.precision)
        && *stored != asked.data_type()
    {
        return Err(Error::Precision(stored.clone()));
    }
    let mut signed = [&columns.id, &columns.text].into_iter().chain(&signing.cover);
    match signed.find(|name| written.field_with_name(name).is_ok_and(holds_json)) {
        Some(name) => Err(Error::RewrittenColumn(name.clone())),
        None => Ok(()),
    }
}

fn holds_json(field: &Field) -> bool {
    field.metadata().get(EXTENSION_KEY).is_some_and(|name| name.ends_with(".json"))
        || cells::children(field.data_type()).any(holds_json)
}
