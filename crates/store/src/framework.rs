//! Where LangChain and LlamaIndex keep things.

use crate::Columns;
use crate::adapter::split_path;

/// A framework that writes rows in a layout of its own. See [`Store::columns`](crate::Store::columns).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framework {
    /// LangChain's vector stores.
    LangChain,
    /// LlamaIndex's vector stores.
    LlamaIndex,
}

/// Where one framework keeps things in one store.
#[derive(Clone, Copy, Debug)]
pub struct FieldPaths<'a> {
    /// The record's id.
    pub id: &'a str,
    /// Its embedding.
    pub vector: &'a str,
    /// The text that the application is served, or `None` if that is the one in LlamaIndex's node.
    pub text: Option<&'a str>,
    /// Its metadata, or `None` if those are the record's own fields.
    pub metadata: Option<&'a str>,
}

/// LlamaIndex keeps the whole node as JSON text under this name, and serves it from there.
pub(crate) const NODE: &str = "_node_content";
/// The class that LlamaIndex reads the node as, which decides where its text is.
pub(crate) const NODE_TYPE: &str = "_node_type";

impl Framework {
    /// The columns for `paths`. The pin goes in the metadata, where the application finds it.
    pub fn columns(self, paths: FieldPaths<'_>) -> Columns {
        let mut columns = Columns {
            id: paths.id.into(),
            vector: paths.vector.into(),
            metadata: paths.metadata.map(String::from),
            framework: Some(self),
            ..Columns::default()
        };
        let in_node = || format!("{}.text", columns.in_metadata(NODE));
        columns.text = paths.text.map_or_else(in_node, String::from);
        if paths.metadata.is_some() {
            let pin = columns.in_metadata(&columns.pin);
            columns.other_pin = Some(std::mem::replace(&mut columns.pin, pin));
        }
        columns
    }

    /// The columns in a table whose metadata is a struct, which has no room for a new member.
    pub(crate) fn struct_columns(self) -> Columns {
        let text = (self == Self::LangChain).then_some("text");
        self.columns_beside_struct(FieldPaths {
            id: "id",
            vector: "vector",
            text,
            metadata: Some("metadata"),
        })
    }

    /// As [`Self::columns`], but new pins go in a column of their own.
    pub fn columns_beside_struct(self, paths: FieldPaths<'_>) -> Columns {
        let mut columns = self.columns(paths);
        if let Some(other) = &mut columns.other_pin {
            std::mem::swap(&mut columns.pin, other);
        }
        columns
    }
}

impl Columns {
    pub(crate) fn in_metadata(&self, name: &str) -> String {
        self.metadata.as_ref().map_or_else(|| name.into(), |root| format!("{root}.{name}"))
    }

    /// LlamaIndex's node, if the rows have one.
    pub(crate) fn node(&self) -> Option<String> {
        (self.framework == Some(Framework::LlamaIndex)).then(|| self.in_metadata(NODE))
    }

    /// The top-level object in which a framework keeps a record's fields.
    pub(crate) fn container(&self) -> Option<String> {
        let [name] = split_path(self.metadata.as_ref()?).try_into().ok()?;
        Some(name)
    }

    /// A node's metadata and templates reach the prompt, as its text does.
    pub(crate) fn node_fields(&self) -> Vec<String> {
        self.node().map_or_else(Vec::new, |node| vec![node, self.in_metadata(NODE_TYPE)])
    }

    /// What LlamaIndex serves in place of the node's text, once the node is broken or retyped.
    pub(crate) fn fallback_texts(&self) -> Vec<String> {
        match self.node() {
            Some(node) if self.text == format!("{node}.text") => {
                vec!["text".into(), format!("{node}.text_resource.text")]
            }
            _ => Vec::new(),
        }
    }
}
