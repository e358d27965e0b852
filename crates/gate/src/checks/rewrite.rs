//! Rules that change a call's arguments.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Number;

use crate::Arguments;
use crate::names::Pattern;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rewrite {
    pub tool: Pattern,
    #[serde(default)]
    remove: Vec<String>,
    #[serde(default)]
    set: Arguments,
    #[serde(default)]
    at_most: BTreeMap<String, Number>,
}

impl Rewrite {
    /// Whether it sets a TOML date, which JSON has no form for.
    pub fn has_date(&self) -> bool {
        serde_json::json!(self.set).to_string().contains("$__toml_private_datetime")
    }

    pub fn apply(&self, tool: &str, arguments: &mut Arguments) {
        if !self.tool.matches(tool) {
            return;
        }
        arguments.retain(|name, _| !self.remove.contains(name));
        arguments.extend(self.set.clone());
        for (name, most) in &self.at_most {
            // To a server, a missing limit or one in words can mean no limit.
            let given = arguments.get(name).and_then(|value| {
                value.as_f64().or_else(|| value.as_str()?.parse::<Number>().ok()?.as_f64())
            });
            if given.is_none() || given > most.as_f64() {
                arguments.insert(name.clone(), most.clone().into());
            }
        }
    }
}
