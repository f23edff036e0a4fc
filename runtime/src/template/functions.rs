//! The functions that need nothing but their arguments. No error shows a value.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::limits::{Budget, VALUE_SIZE};
use super::stack::items;
use crate::model::{json, python};

pub type Function = fn(&Value, &mut Budget) -> Result<Value>;

pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "str_replace" => |arguments, budget| str_replace(arguments, Demand::Nothing, budget),
        "str_replace_strict" => |arguments, budget| str_replace(arguments, Demand::Used, budget),
        "str_replace_vstrict" => |arguments, budget| str_replace(arguments, Demand::Filled, budget),
        "list_join" | "Fn::Join" => list_join,
        "str_split" => str_split,
        "list_concat" => |arguments, _| Ok(concatenated(arguments)?.cloned().collect()),
        "list_concat_unique" => |arguments, _| {
            let mut seen = HashSet::new();
            Ok(concatenated(arguments)?.filter(|one| seen.insert(*one)).cloned().collect())
        },
        "map_merge" => |arguments, _| map_merge(arguments),
        "map_replace" => map_replace,
        "contains" => |arguments, _| contains(arguments).map(Value::from),
        _ => return None,
    })
}

/// The part of `value` that a path of keys and indices leads to.
pub fn select<'a>(value: &'a Value, path: &[Value]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(index(key, items.len())?),
        _ => value.get(json::text(key)),
    })
}

/// As in Python, a negative index counts from the end.
fn index(key: &Value, length: usize) -> Option<usize> {
    let index: isize = json::text(key).parse().ok()?;
    if index < 0 { length.checked_add_signed(index) } else { Some(index.unsigned_abs()) }
}

/// Equality in which 1 and 1.0 are the same.
pub fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64()
}

/// A value as it goes into text: null as nothing, `True` as in Python, lists and maps as JSON.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(_) | Value::Object(_) => {
            let mut sorted = value.clone();
            sorted.sort_all_objects();
            json::spaced(&sorted)
        }
        _ => python::text(value),
    }
}

/// What a form of `str_replace` asks of each of its params.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Nothing,
    Used,
    /// Used, and not empty.
    Filled,
}

#[derive(Clone, Copy)]
enum Piece<'a> {
    Original(&'a str),
    Replaced(&'a str),
}

/// Longer keys go first, and what has been put in is not searched again.
fn str_replace(arguments: &Value, demand: Demand, budget: &mut Budget) -> Result<Value> {
    let template = arguments["template"].as_str().context("`template` must be text")?;
    let params = arguments["params"].as_object().context("`params` must be a map")?;
    // Each key takes one search of the template, which costs far less than a copy.
    budget.spend(template.len().saturating_mul(params.len()) / 16)?;
    let mut params = Vec::from_iter(params.iter().map(|(key, value)| (key, value, text(value))));
    params.sort_by_cached_key(|(key, ..)| (Reverse(key.chars().count()), *key));

    let mut pieces = vec![Piece::Original(template)];
    for (key, value, replacement) in &params {
        ensure!(!key.is_empty(), "a key of `params` is empty");
        let before = std::mem::take(&mut pieces);
        budget.spend(before.len())?;
        for piece in &before {
            let Piece::Original(original) = piece else {
                pieces.push(*piece);
                continue;
            };
            for (index, part) in original.split(key.as_str()).enumerate() {
                if index > 0 {
                    budget.spend(VALUE_SIZE + replacement.len())?;
                    pieces.push(Piece::Replaced(replacement));
                }
                pieces.push(Piece::Original(part));
            }
        }
        let is_used = pieces.len() > before.len();
        ensure!(demand == Demand::Nothing || is_used, "the template has no `{key}`");
        ensure!(demand != Demand::Filled || !is_empty(value), "the value for `{key}` is empty");
    }
    let texts = pieces.iter().map(|(Piece::Original(text) | Piece::Replaced(text))| *text);
    Ok(texts.collect::<String>().into())
}

/// Whether it is null, or text, a list or a map with nothing in it.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn list_join(arguments: &Value, budget: &mut Budget) -> Result<Value> {
    let [Value::String(delimiter), lists @ ..] = items(arguments) else {
        bail!("it takes [DELIMITER, LIST, ...]");
    };
    let are_lists = lists.iter().all(|list| list.is_array() || is_empty(list));
    ensure!(are_lists && !lists.is_empty(), "what follows the delimiter must be lists");
    let mut parts = Vec::new();
    for item in lists.iter().flat_map(items) {
        ensure!(
            !item.is_number() && !item.is_boolean(),
            "Heat joins no numbers or booleans; put item {} in quotes, or use str_replace",
            parts.len() + 1
        );
        budget.spend(delimiter.len())?;
        parts.push(text(item));
    }
    let joined = parts.join(delimiter);
    // JSON inside JSON doubles its backslashes, so the text can outgrow what it was made from.
    budget.spend(joined.len())?;
    Ok(joined.into())
}

fn str_split(arguments: &Value, budget: &mut Budget) -> Result<Value> {
    let (delimiter, text, wanted) = match items(arguments) {
        [_, Value::Null, ..] => return Ok(Value::Null),
        [Value::String(delimiter), Value::String(text), rest @ ..] if !delimiter.is_empty() => {
            (delimiter.as_str(), text, rest.first())
        }
        _ => bail!("it takes [DELIMITER, TEXT] or [DELIMITER, TEXT, INDEX]"),
    };
    let count = text.split(delimiter).count();
    let Some(wanted) = wanted else {
        budget.spend(count * VALUE_SIZE)?;
        return Ok(text.split(delimiter).collect());
    };
    let part = index(wanted, count).and_then(|index| text.split(delimiter).nth(index));
    Ok(part.with_context(|| format!("the index must be from 0 to {}", count - 1))?.into())
}

fn concatenated(arguments: &Value) -> Result<impl Iterator<Item = &Value>> {
    let lists = arguments.as_array();
    let lists = lists.filter(|all| all.iter().all(|list| list.is_array() || list.is_null()));
    Ok(lists.context("it takes a list of lists")?.iter().flat_map(items))
}

fn map_merge(arguments: &Value) -> Result<Value> {
    let maps = arguments.as_array();
    let maps = maps.filter(|all| all.iter().all(|map| map.is_object() || map.is_null()));
    let maps = maps.context("it takes a list of maps")?.iter().filter_map(Value::as_object);
    Ok(Value::Object(maps.flat_map(Map::clone).collect()))
}

fn map_replace(arguments: &Value, budget: &mut Budget) -> Result<Value> {
    let [map @ (Value::Object(_) | Value::Null), changes @ (Value::Object(_) | Value::Null)] =
        items(arguments)
    else {
        bail!("it takes [MAP, {{keys: MAP, values: MAP}}]");
    };
    let mut replaced = Map::new();
    for (old, value) in map.as_object().into_iter().flatten() {
        let new = &changes["keys"][old];
        let key = if new.is_null() { old.clone() } else { json::text(new) };
        ensure!(
            !replaced.contains_key(&key) && (key == *old || map.get(&key).is_none()),
            "a new key is in the map already"
        );
        let value = value.as_str().and_then(|text| changes["values"].get(text)).unwrap_or(value);
        replaced.insert(key, budget.copy(value)?);
    }
    Ok(replaced.into())
}

pub fn contains(arguments: &Value) -> Result<bool> {
    match items(arguments) {
        [wanted, Value::Array(list)] => Ok(list.iter().any(|one| is_same(one, wanted))),
        [Value::String(wanted), Value::String(text)] => Ok(text.contains(wanted)),
        _ => bail!("it takes [VALUE, LIST]"),
    }
}
