//! Makes, from a deployment resource and its config, the entry that Heat would list for a server.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::config::{self, Config};
use super::evaluate::{Evaluator, Unknown, if_known};
use super::functions::is_empty;
use super::limits::Budget;
use super::stack::{Kind, Resource, items, only_member};
use crate::model::{Deployment, DeploymentId, Digest, Raw, UNGROUPED, json};

/// With no stack there is nothing to update, so every run is a creation.
const ACTION: &str = "CREATE";
/// It joins the two halves of an id. No id of Heat's has it.
const ID_MARK: &str = "-hot-";

/// What all versions of one resource's deployment have in common. Other ids have no such part.
pub fn resource_part(id: &DeploymentId) -> Option<&str> {
    id.as_str().split_once(ID_MARK).map(|(_, resource)| resource)
}

/// Where a deployment's config comes from.
enum Source<'a> {
    None,
    Resource(Resource<'a>),
    /// The properties of a config that the template does not hold, as the user gave them.
    Supplied(Value),
}

impl<'a> Evaluator<'a> {
    fn source(&mut self, deployment: Resource<'a>) -> Result<Source<'a>> {
        let place = format_args!("{}.properties.config", deployment.name);
        let expression = self.branch(&deployment.definition["properties"]["config"], &place)?;
        let Some(expression) = expression.filter(|one| !is_empty(one)) else {
            return Ok(Source::None);
        };
        if let Some(("get_resource", name)) = self.stack.call(expression) {
            let resource = self.referenced(name, &place)?;
            if resource.kind.is_config() {
                return Ok(Source::Resource(resource));
            }
        }
        let why = "it is no SoftwareConfig, StructuredConfig or SoftwareComponent of this template. \
            VALUE is the properties of one, as JSON";
        Ok(Source::Supplied(self.supplied(place.to_string(), why, &place)?))
    }

    fn config(&mut self, deployment: Resource<'a>) -> Result<Config> {
        match self.source(deployment)? {
            Source::None => Ok(Config::default()),
            Source::Resource(resource) => {
                let place = format!("{}.properties", resource.name);
                let properties = self.value(&resource.definition["properties"], &place)?;
                Config::new(resource.kind, &properties).context(place)
            }
            Source::Supplied(properties) => {
                let kind = match (&properties["configs"], &properties["config"]) {
                    (Value::Array(_), _) => Kind::Component,
                    (_, Value::Object(_)) => Kind::StructuredConfig,
                    _ => Kind::SoftwareConfig,
                };
                let place = format!("the value given for {}.properties.config", deployment.name);
                Config::new(kind, &properties).context(place)
            }
        }
    }

    /// One property of a deployment's config, for which the others need no values.
    fn config_property(&mut self, deployment: Resource<'a>, name: &str) -> Result<Value> {
        match self.source(deployment)? {
            Source::None => Ok(Value::Null),
            Source::Resource(resource) => self.property(resource, name),
            Source::Supplied(properties) => Ok(properties[name].clone()),
        }
    }

    pub fn declares_output(&mut self, deployment: Resource<'a>, name: &str) -> Result<bool> {
        let outputs = self.config_property(deployment, "outputs")?;
        Ok(items(&outputs).iter().any(|output| json::text(&output["name"]) == name))
    }

    /// A component's configs have actions of their own, and the deployment's then do not count.
    pub fn runs_on_create(&mut self, deployment: Resource<'a>) -> Result<bool> {
        let includes_create = |actions: &Value, owner: &str| -> Result<bool> {
            let actions =
                config::actions(actions).with_context(|| format!("{owner}.properties"))?;
            Ok(items(&actions).iter().any(|action| action == ACTION))
        };
        let component = match self.optional(|this| this.source(deployment)) {
            Some(Source::Resource(config)) if config.kind == Kind::Component => config,
            _ => return includes_create(&self.property(deployment, "actions")?, deployment.name),
        };
        let configs = &component.definition["properties"]["configs"];
        let is_plain = |part: &Value| self.stack.call(part).is_none();
        // Where they are written out, the actions can be read without the scripts beside them.
        let actions: Vec<Value> = if configs.is_array() && items(configs).iter().all(is_plain) {
            let place = format!("{}.properties.configs", component.name);
            let all = items(configs).iter().map(|part| self.value(&part["actions"], &place));
            all.collect::<Result<_>>()?
        } else {
            let configs = self.property(component, "configs")?;
            items(&configs).iter().map(|part| part["actions"].clone()).collect()
        };
        ensure!(!actions.is_empty(), "{}.properties: `configs` must list some", component.name);
        actions.iter().try_fold(false, |any, one| Ok(any | includes_create(one, component.name)?))
    }

    /// Nothing is signalled, so this only informs, and Heat's default will do for an unknown one.
    pub fn signal_transport(&mut self, deployment: Resource<'a>) -> String {
        let transport = self.optional(|this| this.property(deployment, "signal_transport"));
        transport.as_ref().and_then(Value::as_str).unwrap_or("CFN_SIGNAL").into()
    }

    /// The properties that shape the entry, beside `config`.
    fn settings(&mut self, deployment: Resource<'a>) -> Result<Value> {
        let server = if deployment.kind.is_group() { "servers" } else { "server" };
        let mut shaping = vec!["name", "input_values"];
        if matches!(deployment.kind, Kind::Deployment { is_structured: true, .. }) {
            shaping.extend(["input_key", "input_values_validate"]);
        }
        let known = [&["config", server, "actions", "signal_transport"], &shaping[..]].concat();
        config::check_keys(&deployment.definition["properties"], &known)
            .with_context(|| format!("{}.properties", deployment.name))?;
        self.if_given(|this| this.property(deployment, "signal_transport"))?;
        let mut settings = Vec::new();
        for name in shaping {
            settings.push(if_known(self.property(deployment, name))?.map(|value| (name, value)));
        }
        Ok(settings.into_iter().collect::<Option<Value>>().ok_or(Unknown)?)
    }

    pub fn deployment(&mut self, resource: Resource<'a>) -> Result<Deployment> {
        // Each is evaluated even if another is unknown, to learn all that is missing.
        let is_enabled = if_known(self.is_enabled(resource))?;
        let runs = if_known(self.runs_on_create(resource))?;
        let (config, settings) = (if_known(self.config(resource))?, self.settings(resource)?);
        let config = is_enabled.and(runs).and(config).ok_or(Unknown)?;
        let document = self.derive(resource, config, &settings);
        let document = document.with_context(|| format!("{}.properties", resource.name))?;
        // A template may set any input, and with these it could have us send a signal.
        Ok(Deployment::read(&Raw::from(&document)).without_signal_credentials())
    }

    fn derive(&mut self, resource: Resource<'a>, from: Config, settings: &Value) -> Result<Value> {
        let mut values = config::map(settings, "input_values")?;
        let mut inputs = from.inputs;
        for input in &mut inputs {
            let given = values.get(input["name"].as_str().unwrap_or_default());
            input["value"] = self.budget.copy(given.unwrap_or(&input["default"]))?;
        }
        let declared: HashSet<String> = inputs.iter().map(|one| json::text(&one["name"])).collect();
        values.retain(|name, _| !declared.contains(name));
        let undeclared = values.into_iter().chain(self.heats_inputs(resource));
        inputs.extend(
            undeclared.map(|(name, value)| json!({"name": name, "type": "String", "value": value})),
        );

        let (mut config, mut empty) = (from.config, json!(""));
        if matches!(resource.kind, Kind::Deployment { is_structured: true, .. }) {
            let key = config::text(settings, "input_key")?;
            let substitution = Substitution {
                key: if key.is_empty() { "get_input" } else { &key },
                inputs: inputs
                    .iter()
                    .map(|one| (json::text(&one["name"]), &one["value"]))
                    .collect(),
                is_strict: settings["input_values_validate"] == "STRICT",
            };
            substitution.apply(&mut config, &mut self.budget)?;
            empty = json!({});
        }
        let name = config::text(settings, "name")?;
        let mut document = json!({
            "id": null,
            "name": if name.is_empty() { resource.name } else { &name },
            "group": if from.group.is_empty() { UNGROUPED } else { &from.group },
            "config": if is_empty(&config) { empty } else { config },
            "inputs": inputs,
            "outputs": from.outputs,
            "options": from.options,
        });
        document["id"] = self.id(resource, &document.to_string()).into();
        Ok(document)
    }

    fn heats_inputs(&mut self, resource: Resource<'a>) -> Map<String, Value> {
        let transport = self.signal_transport(resource);
        let server = &self.runs[resource.name].server;
        let verb = match transport.as_str() {
            "CFN_SIGNAL" => Some("POST"),
            "TEMP_URL_SIGNAL" => Some("PUT"),
            _ => None,
        };
        let stack = self.stack.id();
        let inputs = [
            ("deploy_server_id", server.id.as_deref().unwrap_or(&server.name)),
            ("deploy_action", ACTION),
            ("deploy_stack_id", &stack),
            // Heat makes a group into a nested stack, whose resources are named after the servers.
            ("deploy_resource_name", server.member.as_deref().unwrap_or(resource.name)),
            ("deploy_signal_transport", &transport),
        ];
        let inputs = inputs.into_iter().chain(verb.map(|verb| ("deploy_signal_verb", verb)));
        inputs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The same content gives the same id, so the journal knows what has run before.
    fn id(&self, resource: Resource<'a>, content: &str) -> String {
        let owner = json!([self.stack.id(), self.runs[resource.name].server.name, resource.name]);
        let owner = Digest::of(owner.to_string().as_bytes());
        let content = Digest::of(format!("{owner}{content}").as_bytes());
        format!("{content:.20}{ID_MARK}{owner:.12}")
    }

    /// Enough of a deployment to report that it did not run.
    pub fn outline(&mut self, resource: Resource<'a>) -> Deployment {
        let text = |value: Option<Value>| value.filter(|one| one.is_string() && !is_empty(one));
        let name = text(self.optional(|this| this.property(resource, "name")));
        let group = match self.optional(|this| this.source(resource)) {
            Some(Source::Resource(config)) if config.kind == Kind::Component => {
                Some("component".into())
            }
            _ => text(self.optional(|this| this.config_property(resource, "group"))),
        };
        let name = name.unwrap_or(resource.name.into());
        Deployment::new(json!({"id": self.id(resource, ""), "name": name, "group": group}))
    }
}

/// Puts inputs in the place of `{get_input: NAME}`, as a structured deployment does.
struct Substitution<'a> {
    key: &'a str,
    inputs: HashMap<String, &'a Value>,
    is_strict: bool,
}

impl Substitution<'_> {
    fn apply(&self, value: &mut Value, budget: &mut Budget) -> Result<()> {
        if let Some((key, Value::String(name))) = only_member(value)
            && key == self.key
        {
            let input = self.inputs.get(name).copied();
            ensure!(input.is_some() || !self.is_strict, "`input_values` has no `{name}`; add it");
            *value = budget.copy(input.unwrap_or(&Value::Null))?;
            return Ok(());
        }
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|one| self.apply(one, budget)),
            Value::Object(map) => map.values_mut().try_for_each(|one| self.apply(one, budget)),
            _ => Ok(()),
        }
    }
}
