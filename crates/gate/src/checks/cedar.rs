//! Cedar policies, which see the agent and the arguments.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::PathBuf;

use cedar_policy::{
    Authorizer, Context, Decision, Entities, EntityId, EntityUid, PolicyId, PolicySet, Request,
    Response, RestrictedExpression as Expression,
};
use miette::Diagnostic;
use serde_json::{Value, json};

use crate::{Arguments, Caller, Cause, Error, Refusal, Tool, files};

/// Cedar's parser recurses, and would overflow the stack on brackets nested much deeper.
const MAX_DEPTH: usize = 32;

/// The policies are applied once for each.
const MAX_PATHS: usize = 256;

/// `None` if there is no file of them, which differs from files that permit nothing.
pub(crate) struct Policies(Option<(PolicySet, Authorizer)>);

impl Policies {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut all = PolicySet::new();
        for path in paths {
            let text = files::read_text(path)?;
            let set = PolicySet::from_str_with_depth_limit(&text, MAX_DEPTH).map_err(|error| {
                let at =
                    error.labels().and_then(|mut all| all.next()).map_or(0, |label| label.offset());
                Error::at(path)(format!("line {}: {error}", files::line_at(&text, at)))
            })?;
            if set.templates().next().is_some() {
                return Err(Error::at(path)("it holds a template, which would never apply"));
            }
            for policy in set.policies() {
                let name =
                    policy.annotation("id").map_or_else(|| policy.id().to_string(), String::from);
                let file = path.file_name().unwrap_or_default().display();
                let added = all.add(policy.new_id(PolicyId::new(format!("{name} of {file}"))));
                added.map_err(Error::at(path))?;
            }
        }
        Ok(Self((!paths.is_empty()).then(|| (all, Authorizer::new()))))
    }

    /// Why a person must see the call, if a policy that permits it says `@flag`. Each of `paths` must pass.
    pub fn check(
        &self,
        caller: &Caller,
        tool: &Tool,
        arguments: &Arguments,
        paths: impl FnOnce() -> BTreeSet<String>,
    ) -> Result<Option<String>, Refusal> {
        match self.0.as_ref().map(|_| paths()).unwrap_or_default() {
            paths if paths.is_empty() => self.check_one(caller, tool, arguments, None),
            paths if paths.len() > MAX_PATHS => Err(Cause::TooLarge.because(format_args!(
                "policies are applied to at most {MAX_PATHS} paths of a call"
            ))),
            paths => paths.into_iter().try_fold(None, |flagged, path| {
                Ok(flagged.or(self.check_one(caller, tool, arguments, Some(path))?))
            }),
        }
    }

    fn check_one(
        &self,
        caller: &Caller,
        tool: &Tool,
        arguments: &Arguments,
        path: Option<String>,
    ) -> Result<Option<String>, Refusal> {
        let own = tool.contract().and_then(|contract| contract.cedar());
        let Some((policies, authorizer)) = &self.0 else {
            let unmet = || {
                Cause::Policy.because("its contract has [tool.cedar], and the gate has no policies")
            };
            return own.map_or(Ok(None), |_| Err(unmet()));
        };
        let context = context(caller, tool, arguments, path)?;
        let ask = |action: &str, resource| {
            let (principal, action) = (entity("Agent", caller.id())?, entity("Action", action)?);
            let request = Request::new(principal, action, resource, context.clone(), None);
            let response =
                authorizer.is_authorized(&request.map_err(failed)?, policies, &Entities::empty());
            check_not_forbidden(&response).map(|()| response)
        };
        // A contract's own names decide, but do not get it past a `forbid` on the usual ones.
        let mut answers =
            vec![ask(&format!("tool_call::{}", tool.name()), entity("Resource", "default")?)?];
        if let Some(own) = own {
            answers.push(ask(&own.action, entity(&own.resource, tool.name())?)?);
        }
        if answers.last().is_none_or(|answer| answer.decision() != Decision::Allow) {
            return Err(Cause::Policy.because("no policy permits it"));
        }
        let permits = answers.iter().flat_map(|answer| answer.diagnostics().reason());
        let flagging = permits.filter(|id| policies.annotation(id, "flag").is_some()).min();
        Ok(flagging.map(|id| format!("{id} flags it")))
    }
}

/// Cedar skips a policy that fails, so an argument of the wrong type would turn a `forbid` off.
fn check_not_forbidden(response: &Response) -> Result<(), Refusal> {
    let diagnostics = response.diagnostics();
    match (diagnostics.errors().next(), diagnostics.reason().min()) {
        (_, Some(id)) if response.decision() == Decision::Deny => {
            Err(Cause::Policy.because(format_args!("{id} forbids it")))
        }
        (Some(error), _) => Err(failed(error)),
        _ => Ok(()),
    }
}

fn failed(error: impl Display) -> Refusal {
    Cause::Policy.because(format_args!("the policies cannot be applied: {error}"))
}

fn entity(kind: &str, id: &str) -> Result<EntityUid, Refusal> {
    Ok(EntityUid::from_type_name_and_id(kind.parse().map_err(failed)?, EntityId::new(id)))
}

fn context(
    caller: &Caller,
    tool: &Tool,
    arguments: &Arguments,
    path: Option<String>,
) -> Result<Context, Refusal> {
    let capabilities = caller.agent().into_iter().flat_map(|agent| agent.capabilities());
    let agent = json!({
        "id": caller.id(),
        "issuer": caller.agent().map_or("", |agent| agent.issuer().as_str()),
        "capabilities": Vec::from_iter(capabilities.map(ToString::to_string)),
    });
    let risk = tool.contract().map_or("", |contract| contract.risk_tier());
    let members = [
        ("agent", expression(&agent)?),
        ("arguments", record(arguments)?),
        ("risk_tier", Expression::new_string(risk.into())),
        ("tool", Expression::new_string(tool.name().into())),
    ];
    let members =
        members.into_iter().chain(path.map(|path| ("path", Expression::new_string(path))));
    Context::from_pairs(members.map(|(name, value)| (name.into(), value))).map_err(failed)
}

fn record(members: &Arguments) -> Result<Expression, Refusal> {
    let given = members.iter().filter(|(_, value)| !value.is_null());
    let given: Result<Vec<_>, Refusal> =
        given.map(|(name, value)| Ok((name.clone(), expression(value)?))).collect();
    Expression::new_record(given?).map_err(failed)
}

/// Not through Cedar's JSON, where an argument named `__entity` would become an entity.
fn expression(value: &Value) -> Result<Expression, Refusal> {
    Ok(match value {
        Value::Null => Expression::new_string("null".into()),
        Value::Bool(flag) => Expression::new_bool(*flag),
        Value::String(text) => Expression::new_string(text.clone()),
        Value::Array(items) => {
            Expression::new_set(items.iter().map(expression).collect::<Result<Vec<_>, _>>()?)
        }
        Value::Object(members) => record(members)?,
        Value::Number(number) => {
            match (number.as_i64(), number.as_f64().filter(|real| real.abs() < 9e14)) {
                (Some(whole), _) => Expression::new_long(whole),
                (_, Some(real)) if real.fract() == 0.0 => Expression::new_long(real as i64),
                (_, Some(real)) if format!("{real:.4}").parse() == Ok(real) => {
                    Expression::new_decimal(format!("{real:.4}"))
                }
                // Rounding could carry it across a policy's bound.
                _ => Expression::new_string(number.to_string()),
            }
        }
    })
}
