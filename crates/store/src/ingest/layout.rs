//! The columns that are written, and how each is made from the input.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::assembly::Assembly;
use super::placement::{Placement, place, shared_objects};
use super::source::InputBatch;
use super::{BadRecord, BatchResult, values, vectors};
use crate::adapter::{ID, Intake, Numbers, Route, marks};
use crate::cells::{self, Ids, Texts};
use crate::signing::with_pin;
use crate::{Columns, Error, RecordProblem, Role, Signing};

const EXTENSION_KEY: &str = "ARROW:extension:name";

pub(super) struct Layout {
    /// The columns that are written, the pins among them.
    pub schema: SchemaRef,
    /// All the columns that the table will have.
    pub table: SchemaRef,
    /// Whether a stored row can have values that the input lacks.
    pub can_keep: bool,
    /// Those that an existing table does not have yet.
    pub added: Vec<Field>,
    /// The position of the ids in the input, if they have a column of their own.
    pub input_id: Option<usize>,
    pub intake: Option<Arc<dyn Intake>>,
    /// The JSON objects of which only some members are written.
    pub shared: Vec<Route>,
    input: SchemaRef,
    origins: Vec<Origin>,
    id: String,
    pin: Route,
}

/// What a written column is made from.
enum Origin {
    Input(Placement),
    Json(Assembly),
    Pins,
    /// The store's own ids, where ours are among a record's fields.
    Keys,
}

impl Layout {
    /// The batch is the input's first, which is not empty.
    pub fn new(
        InputBatch { rows: first, absent, .. }: &InputBatch,
        existing: Option<SchemaRef>,
        signing: &Signing,
        intake: Option<Arc<dyn Intake>>,
    ) -> Result<Self, Error> {
        let columns = &signing.columns;
        let table = existing.clone().or_else(|| intake.as_ref()?.new_table());
        let known = table.clone().unwrap_or_else(|| Arc::new(Schema::empty()));
        columns.check_distinct(&known, &signing.cover)?;
        columns.check_writable(&known)?;
        let placed = place(first.schema_ref(), table.as_deref(), signing)?;
        let input_id = placed.iter().find(|part| part.role == Role::Id).map(|part| part.index);
        let pin = Route::find(&known, Role::Pin, &columns.pin)?;
        let pin = pin.unwrap_or_else(|| Route::top(&columns.pin));

        let shared = shared_objects(&placed, &pin, &known, signing)?;

        // A column of the type `Null` can hold nothing, so it counts as absent and is replaced.
        let stored = |name: &str| {
            known.field_with_name(name).ok().filter(|field| !field.data_type().is_null()).cloned()
        };
        let (mut written, mut added) = (Vec::new(), Vec::new());
        for (name, origin) in origins(placed, &pin, &known, signing, intake.as_deref())? {
            let target = match (stored(&name), &origin) {
                (Some(target), _) => target,
                (None, Origin::Input(part)) if part.role == Role::Vector => {
                    let column = first.column(part.index);
                    vectors::new_field(&name, column, signing.precision, intake.as_deref())?
                }
                (None, Origin::Input(part)) => {
                    new_field(&name, first.schema_ref().field(part.index), intake.as_deref())
                }
                (None, _) => Field::new(&name, DataType::Utf8, true),
            };
            if existing.is_some() && stored(&name).is_none() {
                added.push(target.clone());
            }
            written.push((origin, target));
        }
        written.sort_by_key(|(_, field)| known.index_of(field.name()).unwrap_or(usize::MAX));
        let (origins, fields): (Vec<_>, Vec<_>) = written.into_iter().unzip();
        let schema = Arc::new(Schema::new(fields));
        Role::Pin.require(&schema, &columns.pin)?;
        if let Some(table) = &existing {
            check_fit(&schema, table, signing)?;
        }
        let is_left_out = |field: &&FieldRef| schema.column_with_name(field.name()).is_none();
        let left_out = Vec::from_iter(known.fields().iter().filter(is_left_out).cloned());
        let can_keep = !left_out.is_empty()
            || !shared.is_empty()
            || absent.is_possible()
            || marks::rest_column(&schema).is_some();
        let table = Arc::new(Schema::new([&schema.fields()[..], &left_out].concat()));
        let (input, id) = (first.schema(), columns.id.clone());
        Ok(Self {
            schema,
            table,
            can_keep,
            added,
            input_id,
            intake,
            shared,
            input,
            origins,
            id,
            pin,
        })
    }

    /// A batch of the input in the table's types, with no pins yet.
    pub fn convert(&self, batch: &InputBatch) -> BatchResult<RecordBatch> {
        let input = &batch.rows;
        if input.schema_ref().fields() != self.input.fields() {
            return Err(
                Error::Input("the batches of the input differ in their columns".into()).into()
            );
        }
        let fields = self.schema.fields();
        let blank = |field: &FieldRef| new_null_array(field.data_type(), input.num_rows());
        let mut columns: Vec<_> = fields.iter().map(blank).collect();
        let mut ids = None;
        // The ids come first, since a node repeats them.
        for (index, origin) in self.origins.iter().enumerate() {
            let Origin::Input(part) = origin else { continue };
            columns[index] = self.convert_column(input.column(part.index), part, &fields[index])?;
            if part.role == Role::Id {
                ids = Some(Ids::read(&columns[index])?);
            }
        }
        for (index, origin) in self.origins.iter().enumerate() {
            let Origin::Json(assembly) = origin else { continue };
            let built = assembly.build(batch, &fields[index], ids.as_ref())?;
            columns[index] = values::convert(&built, &fields[index], false)?;
        }
        let relax = |field: &FieldRef| Field::clone(field).with_nullable(true);
        let relaxed = Arc::new(Schema::new(fields.iter().map(relax).collect::<Vec<_>>()));
        if let Some(index) = self.origins.iter().position(|origin| matches!(origin, Origin::Keys)) {
            columns[index] = self.keys(&RecordBatch::try_new(relaxed.clone(), columns.clone())?)?;
        }
        for (field, column) in fields.iter().zip(&columns) {
            let is_required = !field.is_nullable() && *field.name() != self.pin.column;
            if let Some(row) = first_null(column).filter(|_| is_required) {
                let problem = RecordProblem::Missing(field.name().clone());
                return Err(BadRecord { row, problem }.into());
            }
        }
        Ok(RecordBatch::try_new(relaxed, columns)?)
    }

    fn convert_column(
        &self,
        column: &ArrayRef,
        part: &Placement,
        target: &Field,
    ) -> BatchResult<ArrayRef> {
        if part.role == Role::Vector {
            return Ok(vectors::convert(column, target)?);
        }
        let is_key = target.name() == ID && marks::rest_column(&self.schema).is_some();
        let is_id = part.role == Role::Id || is_key;
        let is_unquoted =
            marks::is_json(self.input.field(part.index)) && !cells::holds_json(target);
        let column = &if is_unquoted { values::unquote(column)? } else { column.clone() };
        let converted = values::convert(column, target, is_id)?;
        let Some(intake) = self.intake.as_ref().filter(|_| is_id && target.data_type().is_string())
        else {
            return Ok(converted);
        };
        let ids = Ids::read(&converted)?;
        let normalise = |row| {
            let id = ids.get(row).ok_or_else(|| RecordProblem::Missing(target.name().clone()));
            let id =
                id.and_then(|id| intake.id(target.name(), id).map_err(RecordProblem::Unstorable));
            id.map(Some).map_err(|problem| BadRecord { row, problem })
        };
        let ids: StringArray = (0..column.len()).map(normalise).collect::<Result<_, _>>()?;
        Ok(cast(&ids, target.data_type())?)
    }

    /// The column of the input that is the whole of the written column at `index`.
    pub fn input_of(&self, index: usize) -> Option<usize> {
        match &self.origins[index] {
            Origin::Input(part) => Some(part.index),
            Origin::Json(Assembly { parts, has_node: false, .. }) if let [part] = &parts[..] => {
                part.route.path.is_empty().then_some(part.index)
            }
            _ => None,
        }
    }

    pub fn numbers(&self) -> Numbers {
        self.intake.as_ref().map_or(Numbers::Exact, |intake| intake.numbers())
    }

    /// The fields that the store may fill in or respell.
    pub fn unpredictable(&self, columns: &Columns) -> Result<Vec<Route>, Error> {
        let names = self.intake.iter().flat_map(|intake| intake.unpredictable(&self.schema));
        let signed = [&columns.id, &columns.text, &columns.vector, &columns.pin];
        let fields = names.filter(|name| !signed.contains(&name));
        fields
            .filter_map(|name| Route::find(&self.table, Role::Covered, &name).transpose())
            .collect()
    }

    pub fn derives_keys(&self) -> bool {
        self.origins.iter().any(|origin| matches!(origin, Origin::Keys))
    }

    fn keys(&self, batch: &RecordBatch) -> Result<ArrayRef, Error> {
        let ids = Ids::read(&cells::column(batch, &self.schema, Role::Id, &self.id)?)?;
        let key = |row| Some(self.intake.as_ref()?.key(ids.get(row)?));
        Ok(Arc::new((0..batch.num_rows()).map(key).collect::<StringArray>()))
    }

    pub fn with_pins(
        &self,
        converted: RecordBatch,
        pins: &StringArray,
    ) -> BatchResult<RecordBatch> {
        let index = self.schema.index_of(&self.pin.column)?;
        let (_, mut columns, _) = converted.into_parts();
        let mut pins = pins.clone();
        if !self.pin.path.is_empty() {
            let cells = Texts::read(&columns[index])?;
            let put = |row| {
                let cell = cells.get(row).unwrap_or("null");
                with_pin(cell, &self.pin, pins.value(row), self.intake.as_deref())
                    .map(Some)
                    .map_err(|why| BadRecord { row, problem: RecordProblem::Unstorable(why) })
            };
            pins = (0..columns[index].len()).map(put).collect::<Result<_, _>>()?;
        }
        columns[index] = cast(&pins, columns[index].data_type())?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

/// Gathers the placed columns by the column of the table that they go to.
fn origins(
    mut placed: Vec<Placement>,
    pin: &Route,
    table: &Schema,
    signing: &Signing,
    intake: Option<&dyn Intake>,
) -> Result<Vec<(String, Origin)>, Error> {
    let (columns, rest) = (&signing.columns, marks::rest_column(table).map(Field::name));
    let metadata = match &columns.metadata {
        Some(name) => Some(Role::Covered.require(table, name)?),
        None => rest.filter(|_| columns.framework.is_some()).map(|rest| Route::top(rest)),
    };
    let mut names: Vec<String> = Vec::new();
    let node = metadata.iter().filter(|_| columns.node().is_some());
    for route in placed.iter().map(|part| &part.route).chain(node).chain([pin]) {
        names.extend(Some(route.column.clone()).filter(|name| !names.contains(name)));
    }
    let mut origins = Vec::new();
    for name in names {
        let mut parts: Vec<_> = placed.extract_if(.., |part| part.route.column == name).collect();
        parts.sort_by_key(|part| part.route.path.len());
        let metadata = metadata.as_ref().filter(|route| route.column == name);
        let has_node = metadata.is_some() && columns.node().is_some();
        let is_json = table.field_with_name(&name).is_ok_and(marks::is_json);
        let origin = match &parts[..] {
            [] if *pin == Route::top(&name) => Origin::Pins,
            [only] if only.route.path.is_empty() && !is_json && !has_node => {
                Origin::Input(parts.remove(0))
            }
            _ => Origin::Json(Assembly {
                parts,
                is_merged: Some(&name) == rest,
                supports_nested: intake.is_none_or(Intake::supports_nested),
                numbers: intake.filter(|_| is_json).map_or(Numbers::Exact, Intake::numbers),
                metadata: metadata.map(|route| route.path.clone()),
                has_node,
            }),
        };
        origins.push((name, origin));
    }
    let lacks_keys = origins.iter().all(|(name, _)| name != ID);
    if rest.is_some() && table.column_with_name(ID).is_some() && lacks_keys {
        origins.push((ID.into(), Origin::Keys));
    }
    Ok(origins)
}

fn first_null(column: &ArrayRef) -> Option<usize> {
    column.logical_nulls()?.iter().position(|valid| !valid)
}

/// A column for values of `input`, in a type that stores return unchanged.
fn new_field(name: &str, input: &Field, intake: Option<&dyn Intake>) -> Field {
    if marks::is_decimal(input) && intake.is_some_and(Intake::keeps_decimals) {
        return marks::decimal(name);
    }
    fn plain(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Utf8View | DataType::Null => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            DataType::Dictionary(_, values) => plain(values),
            other => other.clone(),
        }
    }
    // Other metadata can tell a store to re-encode the column.
    let kept = input.metadata().iter().filter(|(key, value)| {
        *key == EXTENSION_KEY && ["arrow.uuid", "arrow.json"].contains(&&***value)
    });
    let metadata = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
    Field::new(name, plain(input.data_type()), true).with_metadata(metadata)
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
    Role::Id.require(table, &columns.id)?;
    let vectors = table.field_with_name(&Role::Vector.require(table, &columns.vector)?.column)?;
    if let (Some(stored), Some(asked)) = (marks::precision(vectors), signing.precision)
        && stored != asked.data_type()
    {
        return Err(Error::Precision(stored));
    }
    let mut signed = [&columns.id, &columns.text].into_iter();
    match signed.find(|name| written.field_with_name(name).is_ok_and(cells::holds_json)) {
        Some(name) => Err(Error::RewrittenColumn(name.clone())),
        None => Ok(()),
    }
}
