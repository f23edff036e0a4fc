//! A template's text as a tree, in one pass.

use anyhow::{Result, anyhow, bail};

use super::DEPTH_LIMIT;
use crate::text::clipped;

pub enum Node<'a> {
    Text(&'a str),
    Value(&'a str),
    Section { name: &'a str, inverted: bool, body: Vec<Node<'a>> },
    Partial { name: &'a str, indent: &'a str },
}

struct Tag<'a> {
    /// `&` for every kind of value.
    sigil: char,
    name: &'a str,
    start: usize,
    end: usize,
}

pub fn parse(text: &str) -> Result<Vec<Node<'_>>> {
    let fault = |tag: &Tag<'_>, what: &str| {
        let line = text[..tag.start].matches('\n').count() + 1;
        anyhow!("line {line}: {} {what}", clipped(&text[tag.start..tag.end], 80))
    };
    let mut delimiters = ("{{", "}}");
    let mut nodes = Vec::new();
    // Each open section, with the nodes that came before it.
    let mut open: Vec<(Tag<'_>, Vec<Node<'_>>)> = Vec::new();
    let mut position = 0;

    while let Some(tag) = next_tag(text, position, delimiters) {
        let (start, end) = own_line(text, position, &tag).unwrap_or((tag.start, tag.end));
        if start > position {
            nodes.push(Node::Text(&text[position..start]));
        }
        position = end;
        match tag.sigil {
            '!' => {}
            '=' => match tag.name.split_whitespace().collect::<Vec<&str>>()[..] {
                [left, right, ..] => delimiters = (left, right),
                _ => bail!(fault(&tag, "must name two delimiters")),
            },
            '>' => nodes.push(Node::Partial { name: tag.name, indent: &text[start..tag.start] }),
            '#' | '^' if open.len() == DEPTH_LIMIT => {
                bail!(fault(&tag, &format!("is nested more than {DEPTH_LIMIT} deep")));
            }
            '#' | '^' => open.push((tag, std::mem::take(&mut nodes))),
            '/' => match open.pop() {
                Some((opening, before)) if opening.name == tag.name => {
                    let body = std::mem::replace(&mut nodes, before);
                    let inverted = opening.sigil == '^';
                    nodes.push(Node::Section { name: tag.name, inverted, body });
                }
                Some((opening, _)) => {
                    let name = clipped(opening.name, 80);
                    bail!(fault(&tag, &format!("comes while the section {name:?} is open")));
                }
                None => bail!(fault(&tag, "closes a section that is not open")),
            },
            _ => nodes.push(Node::Value(tag.name)),
        }
    }
    if let Some((opening, _)) = open.last() {
        bail!(fault(opening, "is never closed"));
    }
    nodes.push(Node::Text(&text[position..]));
    Ok(nodes)
}

/// An opening delimiter that nothing closes is plain text.
fn next_tag<'a>(text: &'a str, from: usize, (left, right): (&str, &str)) -> Option<Tag<'a>> {
    let start = from + text[from..].find(left)?;
    let inside = text[start + left.len()..].trim_start();
    let tag = |sigil: char, name: &'a str, rest: &str| {
        Some(Tag { sigil, name: name.trim(), start, end: text.len() - rest.len() })
    };

    // These two end in a mark of their own, and the closing delimiter may show up before it.
    for (sigil, opener, closer) in [('=', '=', '='), ('&', '{', '}')] {
        if let Some(body) = inside.strip_prefix(opener)
            && let Some(end) = body.find([opener, closer])
            && let Some(rest) = body[end..].strip_prefix(closer)
            && let Some(rest) = rest.trim_start().strip_prefix(right)
        {
            return tag(sigil, &body[..end], rest);
        }
    }
    let (content, rest) = inside.split_once(right)?;
    match content.chars().next() {
        Some(sigil @ ('!' | '>' | '&' | '/' | '#' | '^')) => tag(sigil, &content[1..], rest),
        _ => tag('&', content, rest),
    }
}

/// The span of a tag's whole line, if it prints nothing itself and only indentation is beside it.
fn own_line(text: &str, from: usize, tag: &Tag<'_>) -> Option<(usize, usize)> {
    let start = from + text[from..tag.start].trim_end_matches([' ', '\t']).len();
    let after = &text[tag.end..];
    let ending = ["\r\n", "\n", "\r"].into_iter().find(|ending| after.starts_with(ending));
    let begins_line = start == 0 || text[..start].ends_with(['\n', '\r']);
    (tag.sigil != '&' && begins_line && (after.is_empty() || ending.is_some()))
        .then(|| (start, tag.end + ending.map_or(0, str::len)))
}
