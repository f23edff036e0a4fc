//! Works out the value of an expression, and only of those that a deployment needs.
//!
//! A template is evaluated once before anything runs, when no output is known, and again as each
//! deployment's turn comes. So a value may be [`Unknown`]. The values beside it are evaluated all
//! the same, so that one error can list everything that the user has to supply.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::check::owners;
use super::limits::{self, Budget};
use super::references::Run;
use super::stack::{Resource, Stack, items, only_member};
use super::{functions, parameter};
use crate::text::{first_of, inert, shell_quoted};

/// Where an expression is, such as `web.properties.input_values.port`.
pub type Place<'a> = &'a dyn Display;

/// The error for a value that is missing, or that a deployment has yet to give.
#[derive(Debug)]
pub struct Unknown;

impl Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value is not known yet")
    }
}

impl std::error::Error for Unknown {}

/// `None` for a value that is [`Unknown`].
pub fn if_known<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<Unknown>() => Ok(None),
        result => result.map(Some),
    }
}

pub struct Evaluator<'a> {
    pub stack: &'a Stack,
    /// The deployments on the chosen server, by the name of their resource.
    pub runs: HashMap<&'a str, Run>,
    /// Where a run by us differs from one by Heat.
    pub notes: IndexSet<String>,
    pub budget: Budget,
    pub parameters: HashMap<String, Value>,
    /// How often a hidden parameter has been read. It shows whether a result may hold one.
    pub hidden_reads: usize,
    /// The resources of which an attribute is read by a path that is not known yet.
    pub read_later: HashSet<&'a str>,
    /// The names of the supplied values that have been read.
    read: HashSet<String>,
    /// `None` while a condition is being decided.
    conditions: HashMap<&'a str, Option<bool>>,
    /// What the user has to supply, by name, and why.
    missing: IndexMap<String, String>,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(stack: &'a Stack) -> Self {
        Self {
            stack,
            runs: HashMap::new(),
            notes: IndexSet::new(),
            budget: Budget::default(),
            parameters: HashMap::new(),
            hidden_reads: 0,
            read_later: HashSet::new(),
            read: HashSet::new(),
            conditions: HashMap::new(),
            missing: IndexMap::new(),
            depth: 0,
        }
    }

    pub fn value(&mut self, expression: &'a Value, place: Place<'_>) -> Result<Value> {
        Ok(self.member(expression, place)?.unwrap_or_default())
    }

    /// A property of a resource. It is null if there is none.
    pub fn property(&mut self, resource: Resource<'a>, name: &str) -> Result<Value> {
        let place = format_args!("{}.properties.{name}", resource.name);
        self.value(&resource.definition["properties"][name], &place)
    }

    /// `None` for what an `if` leaves out of its list or map.
    fn member(&mut self, expression: &'a Value, place: Place<'_>) -> Result<Option<Value>> {
        let Some(expression) = self.branch(expression, place)? else { return Ok(None) };
        self.deeper(place, |this| match (this.stack.call(expression), expression) {
            (Some((name, arguments)), _) => this.call(name, arguments, place),
            (None, Value::Array(items)) => {
                let members = this.members(items.iter().enumerate(), place)?;
                Ok(members.into_iter().map(|(_, value)| value).collect())
            }
            (None, Value::Object(members)) => {
                let members = this.members(members.iter(), place)?.into_iter();
                Ok(Map::from_iter(members.map(|(key, value)| (key.clone(), value))).into())
            }
            (None, _) => this.copy(expression, place),
        })
        .map(Some)
    }

    fn members<K: Display>(
        &mut self,
        members: impl Iterator<Item = (K, &'a Value)>,
        place: Place<'_>,
    ) -> Result<Vec<(K, Value)>> {
        let (mut values, mut is_whole) = (Vec::new(), true);
        for (key, expression) in members {
            self.spend(key.to_string().len(), place)?;
            let value = if_known(self.member(expression, &format_args!("{place}.{key}")))?;
            is_whole &= value.is_some();
            values.extend(value.flatten().map(|value| (key, value)));
        }
        if is_whole { Ok(values) } else { Err(Unknown.into()) }
    }

    fn call(&mut self, name: &str, arguments: &'a Value, place: Place<'_>) -> Result<Value> {
        let inside = format_args!("{place}.{name}");
        match name {
            "get_file" => self.get_file(arguments, place),
            "get_param" => self.get_param(arguments, place),
            "get_resource" => self.get_resource(arguments, place),
            "get_attr" => self.get_attr(arguments, place),
            _ => {
                let Some(function) = functions::named(name) else {
                    return self.unsupported(name, place);
                };
                let arguments = self.value(arguments, &inside)?;
                function(&arguments, &mut self.budget).with_context(|| inside.to_string())
            }
        }
    }

    /// The expression that `if` chooses, or any other as it is. It is `None` if `if` has no third
    /// argument to choose.
    pub fn branch(&mut self, mut of: &'a Value, place: Place<'_>) -> Result<Option<&'a Value>> {
        while let Some(("if", arguments)) = self.stack.call(of) {
            let ([condition, _] | [condition, _, _]) = items(arguments) else {
                bail!("{place}: `if` takes [CONDITION, VALUE IF TRUE, VALUE IF FALSE]");
            };
            let holds = self.holds(condition, &format_args!("{place}.if"))?;
            let Some(chosen) = arguments.get(if holds { 1 } else { 2 }) else { return Ok(None) };
            of = chosen;
        }
        Ok(Some(of))
    }

    /// Whether Heat would make this resource.
    pub fn is_enabled(&mut self, resource: Resource<'a>) -> Result<bool> {
        let condition = &resource.definition["condition"];
        let place = format_args!("{}.condition", resource.name);
        Ok(condition.is_null() || self.holds(condition, &place)?)
    }

    fn holds(&mut self, condition: &'a Value, place: Place<'_>) -> Result<bool> {
        self.deeper(place, |this| match (condition, only_member(condition)) {
            (Value::String(name), _) => this.named_condition(name, place),
            (_, Some(("not", inner))) => Ok(!this.holds(inner, &format_args!("{place}.not"))?),
            (_, Some((word @ ("and" | "or"), Value::Array(all)))) => {
                let decisive = word == "or";
                for (index, one) in all.iter().enumerate() {
                    if this.holds(one, &format_args!("{place}.{word}.{index}"))? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            (_, Some(("equals", pair))) => {
                match items(&this.value(pair, &format_args!("{place}.equals"))?) {
                    [one, other] => Ok(functions::is_same(one, other)),
                    _ => bail!("{place}: `equals` takes two values"),
                }
            }
            _ => parameter::boolean(&this.value(condition, place)?)
                .with_context(|| format!("{place}: a condition must be true or false")),
        })
    }

    fn named_condition(&mut self, name: &'a str, place: Place<'_>) -> Result<bool> {
        let definition = self.stack.document["conditions"].get(name);
        let definition =
            definition.with_context(|| format!("{place}: `conditions` has no `{name}`"))?;
        if let Some(decided) = self.conditions.get(name) {
            return decided.with_context(|| format!("the condition `{name}` depends on itself"));
        }
        self.conditions.insert(name, None);
        let holds = self.holds(definition, &format_args!("conditions.{name}"));
        match holds {
            Ok(holds) => self.conditions.insert(name, Some(holds)),
            Err(_) => self.conditions.remove(name),
        };
        holds
    }

    pub fn deeper<T>(
        &mut self,
        place: Place<'_>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        ensure!(
            self.depth < limits::DEPTH,
            "{place}: values and references are nested over the limit of {} levels",
            limits::DEPTH
        );
        self.spend(limits::VALUE_SIZE, place)?;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub fn spend(&mut self, bytes: usize, place: Place<'_>) -> Result<()> {
        self.budget.spend(bytes).with_context(|| place.to_string())
    }

    pub fn copy(&mut self, value: &Value, place: Place<'_>) -> Result<Value> {
        self.budget.copy(value).with_context(|| place.to_string())
    }

    /// For what we can do without: nothing is asked of the user for it, but a mistake is an error.
    pub fn if_given<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let asked = self.missing.len();
        let result = work(self);
        self.missing.truncate(asked);
        if_known(result)
    }

    /// The same, for what does not concern our deployments, or is checked elsewhere.
    pub fn optional<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        self.if_given(work).ok().flatten()
    }

    fn unsupported(&mut self, function: &str, place: Place<'_>) -> Result<Value> {
        let why = format!("it is the result of {function}, a function that heatshield lacks");
        self.supplied(place.to_string(), &why, place)
    }

    /// The value that the user has given under `name`. If there is none, it is asked for.
    pub fn supplied(&mut self, name: String, why: &str, place: Place<'_>) -> Result<Value> {
        self.read_supplied(&name, place)?.ok_or_else(|| self.ask_for(name, why, place))
    }

    pub fn read_supplied(&mut self, name: &str, place: Place<'_>) -> Result<Option<Value>> {
        let Some(value) = self.stack.environment.supplied(name) else { return Ok(None) };
        self.read.insert(name.into());
        self.copy(&value, place).map(Some)
    }

    /// Whoever gives a value expects it to count, so one that cannot is refused.
    pub fn check_nothing_is_unread(&self) -> Result<()> {
        for (name, given) in self.stack.environment.parameters() {
            ensure!(
                self.stack.has_parameter(name)
                    || self.read.contains(name)
                    || owners(name).any(|owner| self.read_later.contains(owner)),
                "nothing reads `{name}`, which {} sets. Such a name stands only for a value that \
                 heatshield cannot work out; remove it, or move it to `parameter_defaults`",
                given.source
            );
        }
        Ok(())
    }

    pub fn ask_for(&mut self, name: String, why: &str, place: Place<'_>) -> anyhow::Error {
        let place = place.to_string();
        if let Err(error) = self.spend(name.len() + place.len(), &place) {
            return error;
        }
        let user = place.split_once(".properties.").map_or(&*place, |(resource, _)| resource);
        self.missing
            .entry(name)
            .or_insert_with(|| format!("`{}` needs it, and {why}", inert(user)));
        Unknown.into()
    }

    /// An error that lists all that has been asked for since the last one.
    pub fn check_nothing_is_missing(&mut self) -> Result<()> {
        const SHOWN: usize = 200;
        let missing = std::mem::take(&mut self.missing);
        if missing.is_empty() {
            return Ok(());
        }
        let line = |(name, why): (&String, &String)| {
            format!("--parameter {}=VALUE  # {why}", shell_quoted(name))
        };
        let lines = first_of(missing.iter().map(line), SHOWN).join("\n");
        Err(anyhow!(
            "values are missing. Give them like this, with a list or a map as JSON, or under \
             `parameter_defaults` in a file for --environment:\n{lines}"
        ))
    }
}
