//! The files in which MCP clients list their servers. They are edited in place, so comments and layout stay.

mod entry;
mod grants;

use std::path::PathBuf;

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstRootNode};

pub use self::entry::{Entry, Wrapping};

/// From the user's home folder: Claude Code, Cursor, and then Claude Desktop and VS Code on each system.
const OF_USER: [&str; 8] = [
    ".claude.json",
    ".cursor/mcp.json",
    ".config/Claude/claude_desktop_config.json",
    ".config/Code/User/mcp.json",
    "Library/Application Support/Claude/claude_desktop_config.json",
    "Library/Application Support/Code/User/mcp.json",
    "AppData/Roaming/Claude/claude_desktop_config.json",
    "AppData/Roaming/Code/User/mcp.json",
];
/// From a project's folder.
const OF_PROJECT: [&str; 3] = [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"];

/// Those of the user, and of the project in the working folder.
pub fn known_files() -> Vec<PathBuf> {
    let of_user =
        std::env::home_dir().into_iter().flat_map(|home| OF_USER.map(|name| home.join(name)));
    let of_project = std::env::current_dir()
        .into_iter()
        .flat_map(|folder| OF_PROJECT.map(|name| folder.join(name)));
    std::collections::BTreeSet::from_iter(of_user.chain(of_project).filter(|path| path.is_file()))
        .into_iter()
        .collect()
}

pub struct Configuration(CstRootNode);

impl Configuration {
    pub fn parse(text: &str) -> Result<Self> {
        let root = CstRootNode::parse(text, &ParseOptions::default())?;
        root.object_value().context("it is not a JSON object")?;
        Ok(Self(root))
    }

    /// Each server. Those that Claude Code keeps for one project have that project's folder.
    pub fn entries(&self) -> Vec<Entry> {
        let members =
            |object: Option<CstObject>| {
                let all = object.into_iter().flat_map(|object| object.properties());
                Vec::from_iter(all.filter_map(|member| {
                    Some((member.decoded_name()?, member.value()?.as_object()?))
                }))
            };
        let Some(root) = self.0.object_value() else { return Vec::new() };
        // VS Code's settings have them under `mcp`.
        let own = [
            root.object_value("mcpServers"),
            root.object_value("servers"),
            root.object_value("mcp").and_then(|mcp| mcp.object_value("servers")),
        ];
        let of_projects = members(root.object_value("projects"))
            .into_iter()
            .map(|(folder, project)| (Some(folder.into()), project.object_value("mcpServers")));
        let lists = own.into_iter().map(|list| (None, list)).chain(of_projects);
        lists
            .flat_map(|(project, list)| {
                members(list)
                    .into_iter()
                    .map(move |(name, object)| Entry::new(name, object, project.clone()))
            })
            .collect()
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}
