//! Mustache as os-apply-config speaks it: nothing is escaped, and what is not text prints as JSON.

mod parse;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::model::json;
use parse::Node;

/// How deep sections and partials may nest, together.
const DEPTH_LIMIT: usize = 100;
/// Bytes written plus tags visited. Nested sections multiply, so a small template can be endless.
pub const WORK_LIMIT: usize = 128 << 20;

/// Gives a partial's text for its name.
pub type Partials<'a> = &'a dyn Fn(&str) -> Result<String>;

/// Renders with every partial empty. It touches nothing outside its arguments.
pub fn render(template: &str, data: &Value) -> Result<String> {
    render_with(template, data, &|_| Ok(String::new()), WORK_LIMIT)
}

pub fn render_with(
    template: &str,
    data: &Value,
    partials: Partials<'_>,
    work_limit: usize,
) -> Result<String> {
    let mut renderer =
        Renderer { out: String::new(), scopes: vec![data], partials, work: 0, work_limit };
    renderer.nodes(&parse::parse(template)?, 0)?;
    Ok(renderer.out)
}

struct Renderer<'a> {
    out: String,
    /// The data, and the value of each section that is open.
    scopes: Vec<&'a Value>,
    partials: Partials<'a>,
    work: usize,
    work_limit: usize,
}

impl<'a> Renderer<'a> {
    fn nodes(&mut self, nodes: &[Node<'_>], depth: usize) -> Result<()> {
        ensure!(depth <= DEPTH_LIMIT, "sections and partials nest more than {DEPTH_LIMIT} deep");
        self.spend(1 + nodes.len())?;
        for node in nodes {
            match node {
                Node::Text(text) => self.write(text)?,
                Node::Value(name) => self.write(&json::text(self.look_up(name)))?,
                Node::Section { name, inverted: true, body } => {
                    if items(self.look_up(name)).is_empty() {
                        self.nodes(body, depth + 1)?;
                    }
                }
                Node::Section { name, inverted: false, body } => {
                    for item in items(self.look_up(name)) {
                        self.scopes.push(item);
                        self.nodes(body, depth + 1)?;
                        self.scopes.pop();
                    }
                }
                Node::Partial { name, indent } => self.partial(name, indent, depth)?,
            }
        }
        Ok(())
    }

    fn partial(&mut self, name: &str, indent: &str, depth: usize) -> Result<()> {
        let mut text = String::new();
        for line in (self.partials)(name)?.split_inclusive('\n') {
            self.spend(indent.len() + line.len())?;
            text.extend([if line == "\n" { "" } else { indent }, line]);
        }
        let nodes = parse::parse(&text).with_context(|| format!("in the partial {name:?}"))?;
        self.nodes(&nodes, depth + 1)
    }

    /// Only the first part of a dotted name is looked for in outer scopes.
    fn look_up(&self, name: &str) -> &'a Value {
        let mut scopes = self.scopes.iter().rev().copied();
        let mut parts = name.split('.');
        let found = match parts.next() {
            Some(first) if name != "." => scopes
                .find_map(|scope| scope.get(first))
                .and_then(|value| parts.try_fold(value, |value, part| value.get(part))),
            _ => scopes.next(),
        };
        found.unwrap_or(&Value::Null)
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.spend(text.len())?;
        self.out.push_str(text);
        Ok(())
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        let limit = self.work_limit;
        ensure!(self.work <= limit, "it expands to over the limit of {limit} bytes and tags");
        Ok(())
    }
}

/// What a section is entered with, one time each.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null | Value::Bool(false) => &[],
        Value::Number(number) if number.as_f64() == Some(0.0) => &[],
        Value::String(text) if text.is_empty() => &[],
        Value::Object(members) if members.is_empty() => &[],
        other => std::slice::from_ref(other),
    }
}
