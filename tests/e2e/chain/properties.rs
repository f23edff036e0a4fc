//! Seeded properties of the mustache parser, the merge and key lookup.

use fastrand::Rng;
use heatshield::model::Raw;
use heatshield::model::json::{indented, sorted, text};
use heatshield::model::raw::Layout;
use heatshield::render::{Tree, key, mustache};

use crate::support::*;

const NAMES: [&str; 4] = ["a", "b", "c", "é"];

fn for_each_seed(check: impl Fn(&mut Rng)) {
    for seed in 0..2000 {
        let run = std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "failed with the seed {seed}");
    }
}

fn soup(rng: &mut Rng, pieces: &[&str]) -> String {
    (0..rng.usize(..30)).map(|_| *rng.choice(pieces).unwrap()).collect()
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u32(..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i32(-1..2).into(),
        3 => soup(rng, &["{{a}}", "{{#", "\n", "<&>", "é"]).into(),
        4 => (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => object(rng, depth - 1),
    }
}

fn object(rng: &mut Rng, depth: u32) -> Value {
    (0..rng.usize(..5)).map(|_| (rng.choice(NAMES).unwrap(), value(rng, depth))).collect()
}

#[test]
fn any_text_renders_or_names_a_line() {
    let pieces = [
        "{{",
        "}}",
        "{",
        "}",
        "#",
        "^",
        "/",
        "!",
        ">",
        "&",
        "=",
        "a",
        ".",
        " ",
        "\t",
        "\n",
        "\r",
        "é",
        "\u{2003}",
        "{{#a}}",
        "{{/a}}",
        "{{=| é=}}",
        "|",
    ];
    for_each_seed(|rng| {
        if let Err(error) = mustache::render(&soup(rng, &pieces), &object(rng, 2)) {
            assert!(error.to_string().starts_with("line "), "{error}");
        }
    });
}

#[test]
fn text_without_a_whole_tag_is_unchanged() {
    for_each_seed(|rng| {
        let plain = soup(rng, &["}}", "{ ", "\n", "é"]) + &soup(rng, &["{{", "} ", "#", "\n"]);
        assert_eq!(mustache::render(&plain, &json!({})).unwrap(), plain);
    });
}

#[test]
fn a_value_is_never_read_as_a_template_whatever_the_delimiters() {
    for_each_seed(|rng| {
        let data = json!({"a": value(rng, 2)});
        let template = "{{a}}{{{a}}}{{& a }}{{=<% %>=}}<%a%><%{a}%>";
        assert_eq!(mustache::render(template, &data).unwrap(), text(&data["a"]).repeat(5));
    });
}

#[test]
fn a_section_or_its_inverse_is_entered_and_never_both() {
    for_each_seed(|rng| {
        let out = mustache::render("{{#a}}y{{/a}}{{^a}}n{{/a}}", &object(rng, 2)).unwrap();
        assert!(out == "n" || (out.starts_with('y') && !out.contains('n')), "{out:?}");
    });
}

#[test]
fn the_last_document_shows_through_any_merge() {
    fn find(merged: &Value, path: &str) -> Value {
        key::find(&Raw::from(merged).into(), path).unwrap_or_default().parse().unwrap()
    }
    fn assert_shows(merged: &Value, path: &str, wanted: &Value) {
        match wanted {
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                assert_shows(merged, format!("{path}.{name}").trim_start_matches('.'), member);
            }),
            leaf => assert_eq!(&find(merged, path), leaf),
        }
    }
    for_each_seed(|rng| {
        let (below, above) = (object(rng, 3), object(rng, 3));
        let merged = Tree::merged([&below, &above].map(Raw::from)).raw().parse().unwrap();
        assert_shows(&merged, "", &above);
        for name in NAMES.iter().filter(|name| above.get(name).is_none()) {
            assert_eq!(merged.get(name), below.get(name));
        }
    });
}

#[test]
fn nesting_and_expansion_have_limits() {
    let nested = |depth: usize| "{{#a}}".repeat(depth) + &"{{/a}}".repeat(depth);
    let error = |result: anyhow::Result<String>| format!("{:#}", result.unwrap_err());
    assert_eq!(mustache::render(&nested(100), &json!({"a": 1})).unwrap(), "");
    assert_contains(error(mustache::render(&nested(1 << 20), &json!({}))), "100 deep");

    let (data, itself) = (json!({"a": [1, 2]}), |_: &str| Ok("{{>again}}".into()));
    let data = Raw::from(&data).into();
    assert_contains(error(mustache::render_with("{{>a}}", &data, &itself, 1 << 20)), "100 deep");
    assert_contains(error(mustache::render_with(&nested(90), &data, &itself, 1 << 20)), "limit");
}

/// Quadratic work on any of these would not end.
#[test]
fn long_runs_of_unfinished_tags_are_read_in_one_pass() {
    for piece in ["{{", "{{{a}}", "{{=a}}", " ", "{{!}}", "{{ "] {
        mustache::render(&piece.repeat(300_000), &json!({})).unwrap();
    }
}

#[test]
fn text_is_written_and_compared_as_its_parsed_value_is() {
    for_each_seed(|rng| {
        let (one, other) = (value(rng, 3), value(rng, 3));
        let raw = Raw::new(format!(" {one:#}\r\n")).unwrap();
        assert_eq!(raw.to_text(Layout::Indented), indented(&one, 1));
        assert_eq!(raw.text(), text(&one));
        assert_eq!(raw == Raw::from(&other), one == other);
        assert!(raw == Raw::new(sorted(&one, 2)).unwrap());
    });
}

#[test]
fn any_text_is_refused_or_can_be_taken_apart() {
    let pieces =
        ["[", "]", "{\"a\":", "}", ",", "NaN", "-Infinity", "1", "\"", "\\", "ud800", "é", " "];
    for_each_seed(|rng| {
        for _ in 0..20 {
            let text = soup(rng, &pieces);
            let text = &text[..text.floor_char_boundary(rng.usize(..12))];
            let strict = serde_json::from_str::<Value>(text).ok();
            let raw = Raw::new(text.into()).ok();
            assert_eq!(raw.as_ref().and_then(|raw| raw.parse().ok()), strict, "{text}");
            assert!(raw.is_none_or(|raw| Raw::new(raw.to_text(Layout::Spaced)).unwrap() == raw));
        }
    });
}
