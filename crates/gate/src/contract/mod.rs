//! ToolClad's `.clad.toml`: a tool whose arguments are typed, and whose command no argument can restructure.

mod command;
mod envelope;
mod hosts;
mod http;
mod kinds;
mod lint;
mod manifest;
mod output;
mod process;
mod schema;
mod scope;
mod template;

use std::path::{Path, PathBuf};
use std::time::Duration;

use pinproof_core::encoding::{Digest, Printable};
use serde_json::{Value, json};

use self::envelope::{MAX_OUTPUT_BYTES, Outcome, Run};
use self::hosts::Reach;
use self::kinds::{Argument, Kind};
use self::manifest::{Cedar, Manifest};
use self::output::Parser;
pub(crate) use self::scope::Scope;
use self::template::Values;
use crate::{Arguments, Cause, Error, Permitted, Refusal, files};

const EXTENSION: &str = ".clad.toml";

/// A manifest that has been read and found sound.
pub struct Contract {
    manifest: Manifest,
    arguments: Vec<Argument>,
    parser: Parser,
    files: Vec<PathBuf>,
    digest: Digest,
    warnings: Vec<String>,
}

enum Backend<'a> {
    Http(&'a manifest::Http),
    Mcp(&'a manifest::Mcp),
    Command(&'a manifest::Command),
    Callback,
}

impl Contract {
    /// Reads a manifest. Custom types come from a `toolclad.toml` beside it, or in the folder above.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = files::read_text(path)?;
        let absolute = std::path::absolute(path).map_err(Error::at(path))?;
        let projects = Vec::from_iter(
            absolute.ancestors().skip(1).take(2).map(|folder| folder.join("toolclad.toml")),
        );
        let project = projects.iter().find(|file| file.exists());
        let types = project.map(|file| files::read_text(file)).transpose()?.unwrap_or_default();
        let project = files::parse_toml(&types).map_err(Error::at(project.unwrap_or(&absolute)))?;
        let digest = Digest::of(json!([text, types]).to_string().as_bytes());
        let mut contract = Self::parse(&text, &project, digest).map_err(Error::at(path))?;
        // Missing files are reserved too, since creating one would change the types.
        contract.files.extend(projects.into_iter().chain([absolute]));
        Ok(contract)
    }

    fn parse(text: &str, project: &manifest::Project, digest: Digest) -> Result<Self, Error> {
        let (manifest, unknown): (Manifest, _) = files::parse_toml_noting_unknown(text)?;
        manifest.check()?;
        let argument = |(name, given): (&String, _)| {
            let at = |why| Error::new(format_args!("args.{name}: {why}"));
            Argument::new(name, given, project).map_err(at)
        };
        let mut arguments: Vec<_> = manifest.args.iter().map(argument).collect::<Result<_, _>>()?;
        arguments.sort_by_key(|argument| argument.position);
        Ok(Self {
            parser: Parser::new(manifest.output.as_ref())?,
            files: manifest.command.iter().flat_map(command::executable_files).collect(),
            warnings: lint::check(&files::parse_toml(text)?, &manifest, &unknown)?,
            digest,
            arguments,
            manifest,
        })
    }

    /// The manifests in `folder`, by name.
    pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let is_manifest = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            name.ends_with(EXTENSION) && !name.starts_with('.')
        };
        let paths = Vec::from_iter(files::list(folder)?.into_iter().filter(is_manifest));
        match paths.is_empty() {
            true => Err(Error::at(folder)(format!("it has no *{EXTENSION} file"))),
            false => Ok(paths),
        }
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.manifest.tool.name
    }

    /// Likely mistakes that do not stop it from running.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether it has a command or a request of its own. If not, it only checks arguments.
    pub fn is_runnable(&self) -> bool {
        matches!(self.backend(), Backend::Http(_) | Backend::Command(_))
    }

    /// Whether its dispatch is `callback`, which leaves the running to its caller.
    pub fn is_callback(&self) -> bool {
        self.manifest.is_callback()
    }

    /// The command or the request that `arguments` would give, with no secret in it. Nothing runs.
    pub fn preview(&self, arguments: &Arguments) -> Result<String, Refusal> {
        self.describe(&self.values(&self.check(arguments)?, &Run::preview(self)))
    }

    /// Looks up each name that `block_internal` applies to, and refuses any that is not public.
    pub async fn check_addresses(&self, arguments: &Arguments) -> Result<(), Refusal> {
        let fixed = self.fixed_host();
        let fixed = fixed.as_deref().map(hosts::without_port);
        for (name, host, reach) in self.targets(&self.check(arguments)?) {
            if reach == Reach::Public && fixed != Some(host.as_str()) {
                let wrong = |why| Cause::Arguments.because(format_args!("{name} {why}"));
                hosts::look_up(&host).await.map_err(wrong)?;
            }
        }
        Ok(())
    }

    /// Runs a call, and gives its evidence envelope. The child gets the variables in the gate's `env`.
    pub async fn run(&self, call: Permitted) -> Value {
        let run = Run::start(self);
        let outcome = self.execute(&call, &run).await;
        run.envelope(
            self,
            outcome.unwrap_or_else(|why| Outcome::failed(String::new(), why.reason())),
        )
    }

    async fn execute(&self, call: &Permitted, run: &Run) -> Result<Outcome, Refusal> {
        if call.digest() != Some(self.digest) {
            return Err(Cause::NotAllowed.because("the gate passed a call of another tool"));
        }
        let values = self.values(&self.check(call.arguments())?, run);
        let description = self.describe(&values)?;
        Ok(match self.backend() {
            Backend::Http(http) => {
                http::send(http, &values, description, self.time_limit(), self.max_bytes()).await?
            }
            Backend::Command(given) => {
                let plan = command::plan(given, &values)?;
                run.prepare(&plan)?;
                process::run(
                    &plan,
                    call.variables(),
                    description,
                    self.time_limit(),
                    self.max_bytes(),
                )
                .await?
            }
            Backend::Mcp(mcp) => {
                let renamed = |name: &String| mcp.field_map.get(name).unwrap_or(name).clone();
                let arguments = Arguments::from_iter(
                    call.arguments().iter().map(|(name, value)| (renamed(name), value.clone())),
                );
                Outcome::preview(
                    description,
                    json!({"server": mcp.server, "tool": mcp.tool, "arguments": arguments}),
                )
            }
            Backend::Callback => Outcome::failed(
                description,
                "its dispatch is callback, so it only checks arguments",
            ),
        })
    }

    fn describe(&self, values: &Values<'_>) -> Result<String, Refusal> {
        Ok(match self.backend() {
            Backend::Http(http) => http::describe(http, values)?,
            Backend::Command(given) => command::plan(given, values)?.to_string(),
            Backend::Mcp(mcp) => format!("mcp://{}/{}", mcp.server, mcp.tool),
            Backend::Callback => format!("callback:{}", self.name()),
        })
    }

    fn backend(&self) -> Backend<'_> {
        match &self.manifest {
            manifest if manifest.is_callback() => Backend::Callback,
            Manifest { http: Some(http), .. } => Backend::Http(http),
            Manifest { mcp: Some(mcp), .. } => Backend::Mcp(mcp),
            manifest => manifest.command.as_ref().map_or(Backend::Callback, Backend::Command),
        }
    }

    fn values<'a>(&'a self, checked: &Arguments, run: &Run) -> Values<'a> {
        Values::new(&self.arguments, checked, run.variables(self))
    }

    /// The arguments in their types, clamped, and with the defaults filled in. Checking those changes nothing.
    pub(crate) fn check(&self, given: &Arguments) -> Result<Arguments, Refusal> {
        if let Some(name) = given.keys().find(|name| !self.manifest.args.contains_key(*name)) {
            return Err(Cause::Arguments
                .because(format_args!("there is no argument {}", Printable::quoted(name))));
        }
        let mut checked = Arguments::new();
        for argument in &self.arguments {
            let wrong = |why| Cause::Arguments.because(format_args!("{} {why}", argument.name));
            let value = argument.check(given.get(&argument.name)).map_err(wrong)?;
            checked.extend(value.map(|value| (argument.name.clone(), value)));
        }
        for (name, host, reach) in self.targets(&checked) {
            let wrong = |why| Cause::Arguments.because(format_args!("{name} {why}"));
            hosts::check(&host, reach).map_err(wrong)?;
        }
        // What the command cannot take is refused before the call is recorded as allowed.
        self.describe(&self.values(&checked, &Run::preview(self))).map(|_| checked)
    }

    /// The hosts that a call names, each with where it comes from and which hosts it may be.
    fn targets(&self, checked: &Arguments) -> Vec<(String, String, Reach)> {
        let mut targets = Vec::new();
        for argument in &self.arguments {
            if let Some(value) = checked.get(&argument.name)
                && (argument.blocks_internal || argument.is_address())
            {
                let reach =
                    if argument.blocks_internal { Reach::Public } else { Reach::NotLinkLocal };
                targets.push((
                    argument.name.clone(),
                    hosts::host_of(&template::text(value)),
                    reach,
                ));
            }
        }
        if let Some(authority) = self.host(checked).filter(|_| self.blocks_internal()) {
            targets.push((
                "http.url".into(),
                hosts::without_port(&authority).into(),
                Reach::Public,
            ));
        }
        targets
    }

    pub(crate) fn blocks_internal(&self) -> bool {
        self.arguments.iter().any(|argument| argument.blocks_internal)
    }

    fn max_bytes(&self) -> usize {
        let declared = self.manifest.output.as_ref().and_then(|output| output.max_bytes);
        declared.map_or(MAX_OUTPUT_BYTES, |bytes| bytes.get().min(MAX_OUTPUT_BYTES))
    }

    pub(crate) fn check_scope(&self, checked: &Arguments, scope: &Scope) -> Result<(), Refusal> {
        let bound = self
            .arguments
            .iter()
            .filter(|argument| argument.scope_check || (argument.is_target() && !scope.is_empty()));
        bound
            .filter_map(|argument| checked.get(&argument.name))
            .try_for_each(|value| scope.check(&template::text(value)))
    }

    /// The values that it declares to be paths.
    pub(crate) fn paths(&self, checked: &Arguments) -> Vec<String> {
        let paths = self
            .arguments
            .iter()
            .filter(|argument| matches!(argument.kind, Kind::Path | Kind::CredentialFile));
        paths.filter_map(|argument| checked.get(&argument.name)).map(template::text).collect()
    }

    /// The host that a call's request goes to.
    pub(crate) fn host(&self, checked: &Arguments) -> Option<String> {
        let Backend::Http(http) = self.backend() else { return None };
        http::host(http, &self.values(checked, &Run::preview(self)))
    }

    /// The host, if no argument can change it.
    pub(crate) fn fixed_host(&self) -> Option<String> {
        let Backend::Http(http) = self.backend() else { return None };
        http::fixed_host(http)
    }

    pub(crate) fn needs_approval(&self) -> bool {
        self.manifest.tool.human_approval || matches!(self.risk_tier(), "high" | "critical")
    }

    pub(crate) fn cedar(&self) -> Option<&Cedar> {
        self.manifest.tool.cedar.as_ref()
    }

    pub(crate) fn risk_tier(&self) -> &str {
        self.manifest.tool.risk_tier.as_deref().unwrap_or("low")
    }

    pub(crate) fn time_limit(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.manifest.tool.timeout_seconds.unwrap_or(60).into()))
            .filter(|limit| !limit.is_zero())
    }

    /// The files that say what it does.
    pub(crate) fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub(crate) fn digest(&self) -> Digest {
        self.digest
    }
}
