//! The deployments that a resource is or holds, and that we do not run. None goes unmentioned.

use anyhow::{Result, bail};
use serde_json::Value;

use super::stack::{Kind, Resource, Stack};

const NESTED: &str = "is a nested template, and any deployments in it are left out";

impl Stack {
    /// What to say of a resource that is no deployment of ours, after its name.
    pub fn left_out(&self, resource: Resource<'_>) -> Result<Option<&'static str>> {
        let has = |key: &str| resource.definition["properties"].get(key).is_some();
        let has_server = has("server") || has("servers");
        Ok(match resource.kind {
            Kind::NestedTemplate => Some(NESTED),
            Kind::External { is_deployment: true } => {
                Some("is left out, because with an `external_id` Heat adopts it and sends nothing")
            }
            Kind::Other if has_server && has("config") => bail!(
                "`{}` has a deployment's properties, but its type {} is no deployment; check the \
                 spelling, or give the --environment whose `resource_registry` has that type",
                resource.name,
                resource.definition["type"]
            ),
            Kind::Other if self.may_hold_deployments(resource.name, resource.definition)? => Some(
                "is made into a nested stack, and any deployments in it are left out; write them \
                 as resources of their own, or as a SoftwareDeploymentGroup",
            ),
            Kind::Other if has_server => Some(
                "takes a server, but heatshield does not know its type; any deployments in it are \
                 left out",
            ),
            _ => None,
        })
    }

    /// `name` is empty for the members of a group, which Heat names itself.
    fn may_hold_deployments(&self, name: &str, definition: &Value) -> Result<bool> {
        let Some(written) = definition["type"].as_str() else { return Ok(true) };
        let properties = &definition["properties"];
        match self.environment.registry.type_of(name, written)?.as_str() {
            "OS::Heat::ResourceGroup" => self.may_hold_deployments("", &properties["resource_def"]),
            "OS::Heat::AutoScalingGroup" => self.may_hold_deployments("", &properties["resource"]),
            "OS::Heat::ResourceChain" | "OS::Heat::Stack" | "AWS::CloudFormation::Stack" => {
                Ok(true)
            }
            other => Ok(match Kind::of(other) {
                Kind::Deployment { .. } | Kind::NestedTemplate => true,
                Kind::Other => name.is_empty() && properties.get("server").is_some(),
                _ => false,
            }),
        }
    }
}
