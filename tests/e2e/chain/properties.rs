//! Seeded properties of the mustache parser, the merge and key lookup.

use fastrand::Rng;
use heatshield::model::json::text;
use heatshield::render::{key, metadata, mustache};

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
    fn assert_shows(merged: &Value, path: &str, wanted: &Value) {
        match wanted {
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                assert_shows(merged, format!("{path}.{name}").trim_start_matches('.'), member);
            }),
            leaf => assert_eq!(key::find(merged, path).unwrap_or(&Value::Null), leaf),
        }
    }
    for_each_seed(|rng| {
        let (below, above) = (object(rng, 3), object(rng, 3));
        let merged = metadata::merged([below.clone(), above.clone()]);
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
