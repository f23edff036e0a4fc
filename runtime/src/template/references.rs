//! The functions that reach outside their arguments: to a parameter, a file or a resource.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::evaluate::{Evaluator, Place, Unknown, if_known};
use super::functions::select;
use super::parameter;
use super::servers::Server;
use super::stack::{Kind, PSEUDO_PARAMETERS, Resource, items, one_or_many};
use crate::model::{Outcome, json};

const ONLY_A_CLOUD: &str = "only a cloud knows it";

/// A deployment on the chosen server.
pub struct Run {
    pub server: Server,
    pub outputs: Outputs,
}

pub enum Outputs {
    Pending,
    Known(Outcome),
    /// It has run before, and left no result.
    Lost,
}

/// The name under which the user supplies a value, such as `server.networks.private.0`.
pub fn dotted(path: &[Value]) -> String {
    Vec::from_iter(path.iter().map(json::text)).join(".")
}

impl<'a> Evaluator<'a> {
    pub fn get_file(&mut self, name: &'a Value, place: Place<'_>) -> Result<Value> {
        // Heat's client collects the files before any function is evaluated.
        let name =
            name.as_str().with_context(|| format!("{place}: get_file takes a plain path"))?;
        match self.stack.include(name).with_context(|| format!("{place}.get_file"))? {
            Some(text) => self.spend(text.len(), place).map(|()| text.into()),
            None => self.supplied(place.to_string(), "get_file fetches no URL here", place),
        }
    }

    pub fn get_param(&mut self, arguments: &'a Value, place: Place<'_>) -> Result<Value> {
        let hidden_reads = self.hidden_reads;
        let arguments = self.value(arguments, &format_args!("{place}.get_param"))?;
        let [Value::String(name), path @ ..] = one_or_many(&arguments) else {
            bail!("{place}: get_param takes NAME or [NAME, KEY, ...]");
        };
        if PSEUDO_PARAMETERS.contains(&name.as_str()) {
            return self.supplied(name.clone(), ONLY_A_CLOUD, place);
        }
        let Some(declaration) = self.stack.document["parameters"].get(name) else {
            let name = if self.hidden_reads > hidden_reads { "******" } else { name };
            bail!("{place}: `parameters` has no `{name}`; declare it there");
        };
        self.hidden_reads += usize::from(parameter::is_hidden(declaration));
        if !self.parameters.contains_key(name) {
            let (value, source) = match self.stack.environment.get(name) {
                Some(given) => (&given.value, given.source.as_str()),
                None => (&declaration["default"], "its default"),
            };
            if value.is_null() {
                return Err(self.ask_for(name.clone(), "it has no default", place));
            }
            let value = parameter::checked(declaration, value)
                .with_context(|| format!("{place}: the parameter `{name}`, from {source}"))?;
            self.parameters.insert(name.clone(), value);
        }
        // Heat gives empty text for a path that leads nowhere.
        let found = select(&self.parameters[name], path);
        found
            .map_or(Ok("".into()), |part| self.budget.copy(part))
            .with_context(|| place.to_string())
    }

    pub fn get_resource(&mut self, name: &'a Value, place: Place<'_>) -> Result<Value> {
        let resource = self.referenced(name, place)?;
        if let Kind::External { .. } = resource.kind {
            let place = format_args!("{}.external_id", resource.name);
            return self.value(&resource.definition["external_id"], &place);
        }
        self.supplied(format!("{}.id", resource.name), ONLY_A_CLOUD, place)
    }

    /// The resource that the first argument of `get_resource` or `get_attr` names.
    pub fn referenced(&mut self, name: &'a Value, place: Place<'_>) -> Result<Resource<'a>> {
        let hidden_reads = self.hidden_reads;
        let name = json::text(&self.value(name, place)?);
        let Some(resource) = self.stack.resource(&name) else {
            let name = if self.hidden_reads > hidden_reads { "******" } else { &name };
            bail!("{place}: `resources` has no `{name}`; check the spelling");
        };
        ensure!(
            self.is_enabled(resource)?,
            "{place}: the condition of `{name}` is false, so it does not exist; choose with `if`"
        );
        Ok(resource)
    }

    pub fn get_attr(&mut self, arguments: &'a Value, place: Place<'_>) -> Result<Value> {
        let [name, expressions @ ..] = items(arguments) else {
            bail!("{place}: get_attr takes [RESOURCE, ATTRIBUTE, KEY, ...]");
        };
        let resource = self.referenced(name, place)?;
        // An error shows the path only as far as no hidden parameter has a part in it.
        let (mut path, mut shown) = (vec![Value::from(resource.name)], 1);
        let hidden_reads = self.hidden_reads;
        for expression in expressions {
            let Some(key) = if_known(self.value(expression, &format_args!("{place}.get_attr")))?
            else {
                self.read_later.insert(resource.name);
                return Err(Unknown.into());
            };
            path.push(key);
            shown += usize::from(self.hidden_reads == hidden_reads);
        }
        // Each start of the path is looked up by name.
        self.spend(path.len().saturating_mul(dotted(&path).len()), place)?;
        let name_of = |length: usize| match length {
            1 => format!("{}.attributes", resource.name),
            _ => dotted(&path[..length]),
        };
        let attribute = path.get(1).and_then(Value::as_str).unwrap_or_default();
        let keys = path.get(2..).unwrap_or_default();
        let is_output = !matches!(attribute, "" | "show") && shown > 1;
        let value = match (resource.kind, attribute) {
            (Kind::Nothing, _) => Ok(Value::Null),
            (Kind::Value, "value") | (Kind::Component, "configs") => {
                Ok(self.property(resource, attribute)?)
            }
            (kind, "config") if kind.is_config() => Ok(self.property(resource, attribute)?),
            (Kind::Deployment { .. }, _) if is_output => {
                self.output(resource, attribute, keys.first(), place)?
            }
            (Kind::NestedTemplate, _) => Err("it comes from a nested template"),
            _ => Err(ONLY_A_CLOUD),
        };
        let why = match value {
            Ok(value) => return Ok(select(&value, keys).cloned().unwrap_or_default()),
            Err(why) => why,
        };
        for length in (1..=path.len()).rev() {
            let Some(whole) = self.read_supplied(&name_of(length), place)? else { continue };
            let mut value = select(&whole, &path[length..]).cloned().unwrap_or_default();
            // In a group's map of outputs, this server's part is what it really gave.
            let member = self.runs.get(resource.name).and_then(|run| run.server.member.clone());
            if let (Value::Object(all), Some(member), []) = (&mut value, member, keys)
                && is_output
                && let Ok(Value::Object(own)) =
                    self.output(resource, attribute, Some(&member.into()), place)?
            {
                all.extend(own);
            }
            return Ok(value);
        }
        Err(self.ask_for(name_of(shown), why, place))
    }

    /// An output of a deployment, or why the user has to supply it. A group's is a map by server,
    /// of which `member` is wanted.
    fn output(
        &mut self,
        deployment: Resource<'a>,
        attribute: &str,
        member: Option<&Value>,
        place: Place<'_>,
    ) -> Result<Result<Value, &'static str>> {
        let (name, standard) =
            (deployment.name, [Outcome::STDOUT, Outcome::STDERR, Outcome::STATUS]);
        let singular = attribute.strip_suffix('s').filter(|_| deployment.kind.is_group());
        let output = singular.filter(|one| standard.contains(one)).unwrap_or(attribute);
        if !self.runs.contains_key(name) {
            let is_elsewhere = self.optional(|this| this.runs_on_create(deployment)) != Some(false);
            return Ok(if is_elsewhere { Err("another server gives it") } else { Ok(Value::Null) });
        }
        ensure!(
            standard.contains(&output) || self.declares_output(deployment, output)?,
            "{place}: `{name}` has no output `{output}`; add it to the `outputs` of its config"
        );
        if self.signal_transport(deployment) == "NO_SIGNAL" {
            self.notes.insert(format!("`{name}` has NO_SIGNAL, so on Heat its outputs are null"));
        }

        let Run { server, outputs } = &self.runs[name];
        let is_ours = member.is_some_and(|key| Some(json::text(key)) == server.member);
        if server.has_peers && !is_ours {
            return Ok(Err("other servers have a part in it"));
        }
        let value = match outputs {
            Outputs::Pending => return Err(Unknown.into()),
            Outputs::Lost => bail!("{place}: `{name}` left no result; run it again with --force"),
            Outputs::Known(outcome) => outcome.0.get(output).unwrap_or(&Value::Null),
        };
        let value = self.budget.copy(value).with_context(|| place.to_string())?;
        Ok(Ok(match &server.member {
            Some(member) => json!({member: value}),
            None => value,
        }))
    }
}
