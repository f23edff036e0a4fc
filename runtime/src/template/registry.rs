//! An environment's `resource_registry`: which type a resource really has.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::limits;
use super::stack::Kind;

#[derive(Default)]
pub struct Registry {
    /// The entries under `resources`, by the name of the resource and then by type.
    for_resource: HashMap<String, HashMap<String, String>>,
    exact: HashMap<String, String>,
    /// Each key ends with `*`.
    wildcards: BTreeMap<String, String>,
}

impl Registry {
    pub fn add(&mut self, name: String, entry: Value) -> Result<()> {
        match entry {
            Value::Object(resources) if name == "resources" => {
                for (resource, types) in resources {
                    // What is not text is for a nested stack, or is a list of Heat's hooks.
                    let types = types.as_object().into_iter().flatten();
                    self.for_resource.entry(resource).or_default().extend(
                        types.filter_map(|(from, to)| Some((from.clone(), to.as_str()?.into()))),
                    );
                }
            }
            Value::String(target) if name.ends_with('*') => {
                self.wildcards.insert(name, target);
                ensure!(
                    self.wildcards.len() <= limits::WILDCARDS,
                    "`resource_registry` has over {} wildcards, which is the limit",
                    limits::WILDCARDS
                );
            }
            Value::String(target) => drop(self.exact.insert(name, target)),
            _ => bail!(
                "resource_registry.{name} must be a type or a file; the entries for one resource \
                 go under `resources`"
            ),
        }
        Ok(())
    }

    /// The type that `written` stands for in the definition of `resource`.
    pub fn type_of(&self, resource: &str, written: &str) -> Result<String> {
        self.follow(resource, written, &mut 0)
    }

    fn follow(&self, resource: &str, name: &str, followed: &mut usize) -> Result<String> {
        ensure!(
            *followed <= limits::RENAMINGS,
            "`resource_registry` renames the type of `{resource}` over {} times; look for entries \
             that lead to each other",
            limits::RENAMINGS
        );
        *followed += 1;
        if let Some(target) = self.for_resource.get(resource).and_then(|types| types.get(name)) {
            return self.follow(resource, target, followed);
        }
        // Heat tries the entries in the order of their keys, where `*` is before any letter.
        let mut unknown = None;
        for (pattern, target) in self.wildcards.iter().filter(|(_, target)| *target != name) {
            let Some(rest) = name.strip_prefix(&pattern[..pattern.len() - 1]) else { continue };
            if self.exact.contains_key(name) && name < pattern.as_str() {
                break;
            }
            let Some(start) = target.strip_suffix('*') else {
                return self.follow(resource, target, followed);
            };
            // Such a name may be of no type at all, and then Heat tries the next entry.
            let found = self.follow(resource, &format!("{start}{rest}"), followed)?;
            if Kind::of(&found) != Kind::Other {
                return Ok(found);
            }
            unknown.get_or_insert(found);
        }
        match self.exact.get(name) {
            Some(target) => self.follow(resource, target, followed),
            None if Kind::of(name) != Kind::Other => Ok(name.into()),
            None => Ok(unknown.unwrap_or_else(|| name.into())),
        }
    }
}
