//! Builds a column of JSON from the input columns that go into it.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use serde::de::IgnoredAny;

use super::placement::Placement;
use super::source::InputBatch;
use super::{BadRecord, BatchResult};
use crate::adapter::Numbers;
use crate::adapter::json::{self, Editable};
use crate::cells::Ids;
use crate::framework::{NODE, NODE_TYPE};
use crate::{Error, RecordProblem, Role};

pub(super) struct Assembly {
    /// Outermost first, so that the others go into them.
    pub parts: Vec<Placement>,
    /// Whether the store merges the column's members with those that it has. Only then does a null
    /// say anything.
    pub is_merged: bool,
    pub supports_nested: bool,
    pub numbers: Numbers,
    /// The path of a framework's metadata, if that is in this column.
    pub metadata: Option<Vec<String>>,
    pub has_node: bool,
}

impl Assembly {
    pub fn build(
        &self,
        InputBatch { rows: input, absent, .. }: &InputBatch,
        target: &Field,
        ids: Option<&Ids>,
    ) -> BatchResult<ArrayRef> {
        let columns = self.parts.iter().map(|part| self.cells(input, part));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        let build = |row| {
            let values = columns.iter_mut().map(|column| std::mem::take(&mut column[row]));
            let given = self.parts.iter().zip(values);
            let given = given.filter(|(part, _)| !absent.contains(row, part.index));
            let cell = self.row(given, ids.and_then(|ids| ids.get(row)));
            let cell = cell.ok_or_else(|| format!("its {} is not a JSON object", target.name()));
            let settled = cell.and_then(|cell| self.numbers.settle(&cell).map(String::from));
            settled.map_err(|why| BadRecord { row, problem: RecordProblem::Unstorable(why) })
        };
        let cells = (0..input.num_rows()).map(build).collect::<Result<Vec<_>, _>>()?;
        let not_null = |cell: String| (cell != "null").then_some(cell);
        Ok(Arc::new(cells.into_iter().map(not_null).collect::<StringArray>()))
    }

    fn cells(&self, input: &RecordBatch, part: &Placement) -> Result<Vec<String>, Error> {
        let (field, column) = (&input.schema_ref().fields()[part.index], input.column(part.index));
        if part.role == Role::Text {
            let plain = Arc::new(Field::new("", DataType::LargeUtf8, true));
            return json::cells(&plain, &cast(column, plain.data_type())?);
        }
        let cells = json::cells(field, column)?;
        let path = &part.route.path;
        let is_whole = path.is_empty() || Some(path) == self.metadata.as_ref();
        // A CSV file can give an object or a list only as text.
        let unquote = |cell: String| match json::text(&cell).filter(|_| is_whole) {
            Some(text) if text.trim().is_empty() => "null".into(),
            Some(text) if is_nested(&text) => text.trim().into(),
            _ => cell,
        };
        Ok(cells.into_iter().map(unquote).collect())
    }

    fn row<'a>(
        &self,
        given: impl Iterator<Item = (&'a Placement, String)>,
        id: Option<&str>,
    ) -> Option<String> {
        let mut whole = Editable::Raw("null".into());
        let mut node = self.metadata.as_deref().filter(|_| self.has_node).map(Node::new);
        for (part, value) in given {
            let path = &part.route.path[..];
            if value == "null" && !(self.is_merged && path.len() == 1) {
                continue;
            }
            if node.as_mut().map_or(Some(false), |node| node.absorb(part, &value))? {
                continue;
            }
            whole.set(path, value)?;
        }
        if let Some(node) = node {
            node.put(&mut whole, id)?;
        }
        if self.is_merged {
            let members = whole.open()?.iter_mut().filter(|_| !self.supports_nested);
            members.for_each(|(_, value)| flatten(value));
        }
        Some(whole.to_string())
    }
}

fn is_nested(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Turns an object, or a list of anything but strings, into JSON text.
fn flatten(value: &mut Editable) {
    let text = value.to_string();
    let is_strings = || serde_json::from_str::<Vec<String>>(&text).is_ok_and(|all| !all.is_empty());
    if text.starts_with(['{', '[']) && !is_strings() {
        *value = Editable::Raw(json::quote(&text));
    }
}

/// The `TextNode` that LlamaIndex rebuilds a row from. It repeats the row's metadata.
struct Node<'a> {
    /// The path of the metadata that holds the node.
    root: &'a [String],
    draft: Editable,
}

impl<'a> Node<'a> {
    fn new(root: &'a [String]) -> Self {
        Self { root, draft: Editable::Raw(r#"{"class_name":"TextNode","text":""}"#.into()) }
    }

    /// Copies what belongs in the node, and says whether it belongs nowhere else.
    fn absorb(&mut self, part: &Placement, value: &str) -> Option<bool> {
        match part.route.path.strip_prefix(self.root) {
            Some([first, path @ ..]) if first == NODE && !path.is_empty() => {
                self.draft.set(path, value.into()).map(|()| true)
            }
            Some(path) if part.role == Role::Covered && value != "null" => {
                self.draft.set(&[&["metadata".into()], path].concat(), value.into()).map(|()| false)
            }
            _ => Some(false),
        }
    }

    fn put(mut self, whole: &mut Editable, id: Option<&str>) -> Option<()> {
        if let Some(id) = id {
            self.draft.set(&["id_".into()], json::quote(id))?;
        }
        let members = [(NODE, self.draft.to_string()), (NODE_TYPE, "TextNode".into())];
        members.into_iter().try_for_each(|(name, text)| {
            whole.set(&[self.root, &[name.into()]].concat(), json::quote(&text))
        })
    }
}
