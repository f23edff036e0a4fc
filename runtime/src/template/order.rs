//! What each deployment waits for, directly or through other resources.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;
use serde_json::Value;

use super::evaluate::Evaluator;
use super::stack::{Kind, Resource, one_or_many};
use crate::model::json;

/// A resource that a deployment on the chosen server depends on, or such a deployment itself.
pub struct Node {
    pub name: String,
    pub needs: Vec<String>,
    /// How many of our deployments, at the most, must end one after another before it can start.
    pub wave: usize,
}

/// A resource whose needs are being followed.
struct Visit<'a> {
    name: &'a str,
    needs: Vec<&'a str>,
    next: usize,
}

impl<'a> Evaluator<'a> {
    /// Each comes after all that it needs. The walk keeps its own stack, since a chain can be long.
    pub fn order(&mut self, deployments: &[Resource<'a>]) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        // It is `None` for the resources on the path, which a cycle leads back to.
        let mut waves: HashMap<&str, Option<usize>> = HashMap::new();
        let all = deployments.iter().map(|one| one.name).collect();
        let mut path = vec![Visit { name: "", needs: all, next: 0 }];
        while let Some(mut visit) = path.pop() {
            let Some(&need) = visit.needs.get(visit.next) else {
                if path.is_empty() {
                    break;
                }
                let after = |need: &&str| {
                    waves[need].unwrap_or_default() + usize::from(self.runs.contains_key(need))
                };
                let wave = visit.needs.iter().map(after).max().unwrap_or(0);
                waves.insert(visit.name, Some(wave));
                let needs = visit.needs.into_iter().map(String::from).collect();
                nodes.push(Node { name: visit.name.into(), needs, wave });
                continue;
            };
            visit.next += 1;
            path.push(visit);
            match waves.get(need) {
                Some(Some(_)) => {}
                Some(None) => {
                    let cycle = path[1..].iter().map(|one| one.name).skip_while(|one| *one != need);
                    bail!(
                        "resources depend on each other: {} -> {need}; remove one of these references",
                        Vec::from_iter(cycle).join(" -> ")
                    );
                }
                None => {
                    waves.insert(need, None);
                    path.push(Visit { name: need, needs: self.needs(need)?, next: 0 });
                }
            }
        }
        nodes.sort_by_key(|node| node.wave);
        Ok(nodes)
    }

    fn needs(&mut self, name: &str) -> Result<Vec<&'a str>> {
        let Some(resource) = self.stack.resource(name) else { return Ok(Vec::new()) };
        if self.if_given(|this| this.is_enabled(resource))? == Some(false)
            || matches!(resource.kind, Kind::External { .. })
        {
            return Ok(Vec::new());
        }
        if resource.kind.is_deployment()
            && !self.runs.contains_key(name)
            && self.optional(|this| this.runs_on_create(resource)) != Some(false)
        {
            self.notes.insert(format!("`{name}` is for another server, and is taken as complete"));
        }
        let mut needs = IndexSet::new();
        let explicit = one_or_many(&resource.definition["depends_on"]);
        for need in explicit.iter().filter(|need| !need.is_null()).map(json::text) {
            let found = self.stack.resource(&need).with_context(|| {
                format!("{name}.depends_on: `resources` has no `{need}`; check the spelling")
            })?;
            needs.insert(found.name);
        }
        for section in ["properties", "metadata"] {
            self.add_references(&resource.definition[section], &mut needs);
        }
        Ok(needs.into_iter().collect())
    }

    /// Little is evaluated for this, so a server's own parameters need no values.
    fn add_references(&mut self, expression: &'a Value, found: &mut IndexSet<&'a str>) {
        // With a condition that cannot be decided, both branches count.
        let chosen = self.optional(|this| this.branch(expression, &""));
        let Some(expression) = chosen.unwrap_or(Some(expression)) else { return };
        if let Some(("get_resource" | "get_attr", arguments)) = self.stack.call(expression)
            && let Some(name) = one_or_many(arguments).first()
        {
            let name = self.optional(|this| this.value(name, &"")).unwrap_or_default();
            found.extend(self.stack.resource(&json::text(&name)).map(|resource| resource.name));
        }
        match expression {
            Value::Array(items) => items.iter().for_each(|one| self.add_references(one, found)),
            Value::Object(members) => {
                members.values().for_each(|one| self.add_references(one, found));
            }
            _ => {}
        }
    }
}
