//! Refuses what Heat would refuse, where passing over it could run the wrong thing.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::config::check_keys;
use super::parameter;
use super::stack::{Kind, PSEUDO_PARAMETERS, Resource, Stack, VERSION, items};

const SECTIONS: [&str; 7] = [
    VERSION,
    "description",
    "parameter_groups",
    "parameters",
    "conditions",
    "resources",
    "outputs",
];
const RESOURCE_KEYS: [&str; 9] = [
    "type",
    "properties",
    "depends_on",
    "condition",
    "external_id",
    "metadata",
    "description",
    "deletion_policy",
    "update_policy",
];
const PARAMETER_KEYS: [&str; 9] = [
    "type",
    "default",
    "constraints",
    "hidden",
    "label",
    "description",
    "immutable",
    "tags",
    "schema",
];
const CONSTRAINT_KEYS: [&str; 7] = [
    "allowed_values",
    "allowed_pattern",
    "length",
    "range",
    "modulo",
    "custom_constraint",
    "description",
];

impl Stack {
    pub(super) fn check(&self) -> Result<()> {
        check_keys(&self.document, &SECTIONS)?;
        self.resources().try_for_each(|resource| self.check_resource(resource))?;
        for (name, declaration) in self.document["parameters"].as_object().into_iter().flatten() {
            check_declaration(declaration).with_context(|| format!("parameters.{name}"))?;
            if let Some(given) = self.environment.get(name) {
                parameter::checked(declaration, &given.value)
                    .with_context(|| format!("the parameter `{name}`, from {}", given.source))?;
            }
        }
        for (name, given) in self.environment.parameters() {
            ensure!(
                self.has_parameter(name)
                    || owners(name).any(|one| one == "conditions" || self.resource(one).is_some()),
                "it has no parameter `{name}`, which {} sets; check the spelling",
                given.source
            );
        }
        Ok(())
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.document["parameters"].get(name).is_some() || PSEUDO_PARAMETERS.contains(&name)
    }

    fn check_resource(&self, Resource { name, kind, definition }: Resource<'_>) -> Result<()> {
        // Without a type there is no telling whether it is a deployment.
        ensure!(
            definition["type"].is_string(),
            "the resource `{name}` has no `type`; check its indentation"
        );
        check_keys(definition, &RESOURCE_KEYS).with_context(|| format!("resources.{name}"))?;
        for key in ["condition", "external_id"] {
            ensure!(
                definition.get(key).is_none() || self.is_at_least("2016-10-14"),
                "{name}.{key} needs a `{VERSION}` of 2016-10-14 or later"
            );
        }
        if kind != Kind::Other && definition["external_id"].get("if").is_some() {
            bail!(
                "{name}.external_id: heatshield takes no `if` here; write the id, or remove the key"
            );
        }
        Ok(())
    }
}

fn check_declaration(declaration: &Value) -> Result<()> {
    check_keys(declaration, &PARAMETER_KEYS)?;
    let constraints = &declaration["constraints"];
    ensure!(constraints.is_array() || constraints.is_null(), "`constraints` must be a list");
    for constraint in items(constraints) {
        check_keys(constraint, &CONSTRAINT_KEYS).context("constraints")?;
        for rule in ["length", "range"] {
            check_keys(&constraint[rule], &["min", "max"]).context(rule)?;
        }
    }
    Ok(())
}

/// The resources that a supplied value's name may start with. Their own names can have dots.
pub fn owners(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('.').map(|(end, _)| &name[..end])
}
