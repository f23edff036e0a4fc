//! Mustache as os-apply-config speaks it: nothing is escaped, and what is not text prints as JSON.

mod parse;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Tree;
use crate::model::Raw;
use parse::Node;

/// How deep sections and partials may nest, together.
const DEPTH_LIMIT: usize = 100;
/// Bytes written plus tags visited. Nested sections multiply, so a small template can be endless.
pub const WORK_LIMIT: usize = 128 << 20;

/// Gives a partial's text for its name.
pub type Partials<'a> = &'a dyn Fn(&str) -> Result<String>;

/// Renders with every partial empty. It touches nothing outside its arguments.
pub fn render(template: &str, data: &Value) -> Result<String> {
    render_with(template, &Raw::from(data).into(), &|_| Ok(String::new()), WORK_LIMIT)
}

pub fn render_with(
    template: &str,
    data: &Tree,
    partials: Partials<'_>,
    work_limit: usize,
) -> Result<String> {
    let mut renderer = Renderer { out: String::new(), partials, work: 0, work_limit };
    renderer.nodes(&parse::parse(template)?, &Scope { value: data, outer: None }, 0)?;
    Ok(renderer.out)
}

/// The data, or the value of a section that is open. An item of a list is looked into only while
/// its scope lasts, so a long list is never held in parts.
struct Scope<'a> {
    value: &'a Tree,
    outer: Option<&'a Scope<'a>>,
}

impl Scope<'_> {
    /// Only the first part of a dotted name is looked for in outer scopes.
    fn look_up(&self, name: &str) -> Option<&Tree> {
        if name == "." {
            return Some(self.value);
        }
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let mut parts = name.split('.');
        let first = parts.next()?;
        let found = scopes.find_map(|scope| scope.value.get(first))?;
        parts.try_fold(found, Tree::get)
    }
}

struct Renderer<'a> {
    out: String,
    partials: Partials<'a>,
    work: usize,
    work_limit: usize,
}

impl Renderer<'_> {
    fn nodes(&mut self, nodes: &[Node<'_>], scope: &Scope<'_>, depth: usize) -> Result<()> {
        ensure!(depth <= DEPTH_LIMIT, "sections and partials nest more than {DEPTH_LIMIT} deep");
        self.spend(1 + nodes.len())?;
        for node in nodes {
            match node {
                Node::Text(text) => self.write(text)?,
                Node::Value(name) => {
                    let text = scope.look_up(name).map(|value| value.raw().text());
                    self.write(&text.unwrap_or_default())?;
                }
                Node::Section { name, inverted, body } => {
                    let value = scope.look_up(name).filter(|value| value.is_truthy());
                    match (value, inverted) {
                        (Some(value), false) => self.section(body, value, scope, depth + 1)?,
                        (None, true) => self.nodes(body, scope, depth + 1)?,
                        _ => {}
                    }
                }
                Node::Partial { name, indent } => self.partial(name, indent, scope, depth)?,
            }
        }
        Ok(())
    }

    /// Enters a section once for each item of a list, or once with any other value.
    fn section(
        &mut self,
        body: &[Node<'_>],
        value: &Tree,
        outer: &Scope<'_>,
        depth: usize,
    ) -> Result<()> {
        let mut enter =
            |value: &Tree| self.nodes(body, &Scope { value, outer: Some(outer) }, depth);
        match value {
            Tree::Text(list, _) if list.is_array() => {
                list.items().try_for_each(|item| enter(&item.into()))?;
                // The list's text is read anew each time, which is work too.
                self.spend(list.as_str().len() / 16)
            }
            other => enter(other),
        }
    }

    fn partial(&mut self, name: &str, indent: &str, scope: &Scope<'_>, depth: usize) -> Result<()> {
        let mut text = String::new();
        for line in (self.partials)(name)?.split_inclusive('\n') {
            self.spend(indent.len() + line.len())?;
            text.extend([if line == "\n" { "" } else { indent }, line]);
        }
        let nodes = parse::parse(&text).with_context(|| format!("in the partial {name:?}"))?;
        self.nodes(&nodes, scope, depth + 1)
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
