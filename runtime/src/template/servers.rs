//! Which server each deployment is for, and which of them this machine stands for.
//!
//! A server's id is the cloud's to give, so it goes by the name of its resource or parameter.

use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;
use serde_json::Value;

use super::evaluate::{Evaluator, Place, if_known};
use super::references::dotted;
use super::stack::{Kind, Resource, one_or_many};
use crate::model::{Digest, json};

#[derive(Clone)]
pub struct Server {
    pub name: String,
    /// If the user or the template gives it.
    pub id: Option<String>,
    /// Its key in the `servers` of a deployment group.
    pub member: Option<String>,
    /// Whether that group has other servers.
    pub has_peers: bool,
}

impl<'a> Evaluator<'a> {
    /// The deployments that creating the stack would send to the server `wanted`, or to the only one.
    pub fn deployments_for(&mut self, wanted: Option<&str>) -> Result<Vec<(Resource<'a>, Server)>> {
        let (mut found, mut idle) = (Vec::new(), 0);
        for resource in self.stack.resources() {
            if self.optional(|this| this.is_enabled(resource)) == Some(false) {
                idle += usize::from(resource.kind.is_deployment());
            } else if !resource.kind.is_deployment() {
                idle += usize::from(resource.kind == Kind::External { is_deployment: true });
                let note = self.stack.left_out(resource)?;
                self.notes.extend(note.map(|note| format!("`{}` {note}", resource.name)));
            } else if self.optional(|this| this.runs_on_create(resource)) == Some(false) {
                idle += 1;
                let note = "is left out, because its actions do not include CREATE";
                self.notes.insert(format!("`{}` {note}", resource.name));
            } else {
                let servers = if_known(self.servers(resource))?.unwrap_or_default();
                idle += usize::from(servers.is_empty());
                found.extend(servers.into_iter().map(|server| (resource, server)));
            }
        }
        self.check_nothing_is_missing()?;
        ensure!(
            !found.is_empty() || idle > 0,
            "this is a Heat template with no SoftwareDeployment or StructuredDeployment of its own. \
             A server's `user_data` is for cloud-init, a nested template must be given by itself, \
             and the members of a ResourceGroup are not read"
        );

        if found.is_empty() {
            let note = "nothing runs: every deployment is left out, as by a condition or an empty `servers`";
            self.notes.insert(note.into());
        }

        let names = IndexSet::<&str>::from_iter(found.iter().map(|(_, server)| &*server.name));
        let (count, names) = (names.len(), Vec::from_iter(names).join(", "));
        let Some(wanted) = wanted else {
            ensure!(count <= 1, "it deploys to several servers; choose with --server: {names}");
            return Ok(once_each(found));
        };
        found.retain(|(_, server)| server.name == wanted || server.id.as_deref() == Some(wanted));
        ensure!(
            !found.is_empty() || count == 0,
            "it deploys nothing to `{wanted}`; --server takes one of: {names}"
        );
        Ok(once_each(found))
    }

    fn servers(&mut self, deployment: Resource<'a>) -> Result<Vec<Server>> {
        let key = if deployment.kind.is_group() { "servers" } else { "server" };
        let place = format_args!("{}.properties.{key}", deployment.name);
        let expression = self.branch(&deployment.definition["properties"][key], &place)?;
        let Some(expression) = expression.filter(|expression| !expression.is_null()) else {
            bail!("{place} is missing; name a resource with get_resource, or a parameter");
        };
        if !deployment.kind.is_group() {
            return Ok(vec![self.server(expression, &place)?]);
        }

        let mut servers = Vec::new();
        if self.stack.call(expression).is_none() {
            let Value::Object(members) = expression else { bail!("{place} must be a map") };
            for (key, one) in members {
                let place = format_args!("{place}.{key}");
                if let Some(one) = self.branch(one, &place)? {
                    servers.push(Server { member: Some(key.clone()), ..self.server(one, &place)? });
                }
            }
        } else if let Some(ids) = self.if_given(|this| this.value(expression, &place))? {
            let Value::Object(ids) = ids else { bail!("{place} must be a map of names to ids") };
            servers.extend(ids.into_iter().map(|(key, id)| Server {
                name: key.clone(),
                id: Some(json::text(&id)),
                member: Some(key),
                has_peers: false,
            }));
        } else {
            // Only a cloud knows the members. This machine stands for a group of one.
            servers.push(Server { member: Some("0".into()), ..self.server(expression, &place)? });
        }
        let has_peers = servers.len() > 1;
        Ok(servers.into_iter().map(|server| Server { has_peers, ..server }).collect())
    }

    fn server(&mut self, expression: &'a Value, place: Place<'_>) -> Result<Server> {
        let id = self.if_given(|this| this.value(expression, place))?;
        if let Some(Value::Array(_) | Value::Object(_)) = id {
            bail!("{place} must be the id of one server; check the spelling of any function");
        }
        let id = id.as_ref().and_then(Value::as_str).filter(|id| !id.is_empty()).map(String::from);
        let name = match self.stack.call(expression) {
            Some(("get_resource", name)) => self.referenced(name, place)?.name.into(),
            Some(("get_param" | "get_attr", arguments)) => dotted(one_or_many(arguments)),
            // Two deployments with the same expression are for the same server.
            Some((function, _)) => {
                format!("{function}-{:.8}", Digest::of(expression.to_string().as_bytes()))
            }
            None => json::text(expression),
        };
        Ok(Server { name, id, member: None, has_peers: false })
    }
}

/// A group may list one server under two keys.
fn once_each(mut found: Vec<(Resource<'_>, Server)>) -> Vec<(Resource<'_>, Server)> {
    found.dedup_by_key(|(resource, _)| resource.name);
    found
}
