//! Gives a parameter's value its declared type, and checks its constraints. No error shows a value.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use regex_lite::Regex;
use serde_json::Value;

use super::functions::is_same;
use super::stack::items;
use crate::model::python;

pub fn checked(declaration: &Value, value: &Value) -> Result<Value> {
    let kind = declaration["type"].as_str().unwrap_or_default();
    let value = typed(kind, value)?;
    for constraint in items(&declaration["constraints"]) {
        for (rule, terms) in constraint.as_object().into_iter().flatten() {
            if !satisfies(kind, &value, rule, terms) {
                let advice = constraint["description"].as_str().map(|text| format!(": {text}"));
                // The allowed values of a hidden parameter are as secret as its value.
                let terms =
                    if is_hidden(declaration) { String::new() } else { format!(" {terms}") };
                bail!("it breaks the constraint {rule}{terms}{}", advice.unwrap_or_default());
            }
        }
    }
    Ok(value)
}

pub fn is_hidden(declaration: &Value) -> bool {
    boolean(&declaration["hidden"]) == Some(true)
}

fn typed(kind: &str, value: &Value) -> Result<Value> {
    Ok(match (kind, value) {
        ("string", _) => python::text(value).into(),
        ("number", _) => number(value).context("it must be a number")?,
        ("boolean", _) => boolean(value).context("it must be true or false")?.into(),
        ("comma_delimited_list", Value::Array(items)) => items.iter().map(python::text).collect(),
        ("comma_delimited_list", Value::String(text)) => split_at_commas(text),
        ("comma_delimited_list", _) => bail!("it must be a list, or text with commas"),
        ("json", Value::String(text)) if !text.is_empty() => {
            serde_json::from_str(text).context("it must be JSON")?
        }
        ("json", _) => value.clone(),
        _ => bail!("its `type` must be string, number, boolean, json or comma_delimited_list"),
    })
}

pub fn number(value: &Value) -> Option<Value> {
    let Some(text) = value.as_str().map(str::trim) else {
        return value.is_number().then(|| value.clone());
    };
    let float = || text.parse::<f64>().ok().filter(|float| float.is_finite()).map(Value::from);
    text.parse::<i128>().ok().map(Value::from).or_else(float)
}

pub fn boolean(value: &Value) -> Option<bool> {
    match python::text(value).trim().to_lowercase().as_str() {
        "1" | "t" | "true" | "on" | "y" | "yes" => Some(true),
        "0" | "f" | "false" | "off" | "n" | "no" => Some(false),
        _ => None,
    }
}

/// Heat keeps the spaces around the items.
pub fn split_at_commas(text: &str) -> Value {
    text.split(',').filter(|_| !text.is_empty()).collect()
}

/// A constraint that we cannot judge, such as one that asks the cloud, counts as met.
fn satisfies(kind: &str, value: &Value, rule: &str, terms: &Value) -> bool {
    let is_within = |size: f64| {
        let bound = |name: &str| number(&terms[name])?.as_f64();
        bound("min").is_none_or(|min| size >= min) && bound("max").is_none_or(|max| size <= max)
    };
    match (rule, value) {
        ("allowed_values", Value::Array(chosen)) => {
            let allowed: HashSet<_> = items(terms).iter().map(python::text).collect();
            chosen.iter().all(|one| allowed.contains(&python::text(one)))
        }
        ("allowed_values", _) => {
            items(terms).iter().any(|one| typed(kind, one).is_ok_and(|one| is_same(&one, value)))
        }
        ("range", Value::Number(number)) => number.as_f64().is_none_or(is_within),
        ("length", Value::String(text)) => is_within(text.chars().count() as f64),
        ("length", Value::Array(items)) => is_within(items.len() as f64),
        ("length", Value::Object(members)) => is_within(members.len() as f64),
        // Python's classes, such as `\w`, are wider than ours beyond ASCII.
        ("allowed_pattern", Value::String(text)) if text.is_ascii() => {
            let pattern = format!("^(?:{})$", python::text(terms));
            Regex::new(&pattern).ok().is_none_or(|pattern| pattern.is_match(text))
        }
        _ => true,
    }
}
