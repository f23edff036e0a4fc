//! What must hold for any input to each parser of ours.
//!
//! `cargo fuzz run --sanitizer none TARGET` searches for a counter-example on stable Rust.
//! `cargo run -p heatshield-fuzz --bin TARGET FILE...` replays what it found.

use heatshield::catalog::Component;
use heatshield::model::{Deployment, Kind, Outcome, Raw, json};
use heatshield::policy::{Policy, Source};
use heatshield::render::{Tree, mustache};
use heatshield::settings::ini;
use heatshield::template::{Environment, Template, Turn, recognize};
use heatshield::text::Gutter;
use heatshield::worker::protocol;
use serde_json::Value;

/// Makes a function of this crate the binary's target.
#[macro_export]
macro_rules! target {
    ($check:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $crate::$check(bytes));

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            for file in std::env::args_os().skip(1) {
                $crate::$check(&std::fs::read(file)?);
            }
            Ok(())
        }
    };
}

pub fn worker_message(bytes: &[u8]) {
    let mut arrived = bytes.to_vec();
    while let Ok(Some(request)) = protocol::take_request(&mut arrived) {
        let encoded = protocol::encode(&request).unwrap();
        assert!(encoded.len() <= bytes.len(), "a message grew in decoding");
    }
}

pub fn deployment(bytes: &[u8]) {
    let Ok(entry) = serde_json::from_slice::<Value>(bytes) else { return };
    assert!(json::spaced(&entry).is_ascii());
    let deployment = Deployment::new(entry);
    let group = if let Kind::Hook(group) = &deployment.kind { group.as_str() } else { "none" };
    for name in [deployment.id.as_str(), group] {
        assert!(!name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0']));
    }
    assert!(!deployment.without_signal_credentials().inputs().contains_key("deploy_password"));
}

/// A HOT template. `tests/lab/templates` makes a good corpus to start from.
pub fn hot(bytes: &[u8]) {
    let (text, path) = (String::from_utf8_lossy(bytes), "/nonexistent/stack.yaml".as_ref());
    let Ok(Some(parsed)) = recognize(&text, path) else { return };
    // The search must not read this machine's files.
    if parsed.to_string().contains("get_file") {
        return;
    }
    let Ok(template) = Template::new(parsed, path, Environment::default(), None) else { return };
    let (mut progress, mut ids) = (template.start(), std::collections::HashSet::new());
    while let Some(wave) = progress.next_wave() {
        for turn in wave {
            let Turn::Ready(deployment) = turn else { continue };
            assert!(!heatshield::signal::is_awaited(&deployment), "a template would be signalled");
            assert!(ids.insert(deployment.id.clone()), "a deployment was handed out twice");
            progress.complete(&deployment.id, Some(&Outcome::default()));
        }
    }
}

pub fn settings(bytes: &[u8]) {
    for entry in ini::parse(&String::from_utf8_lossy(bytes)).unwrap_or_default() {
        let again = ini::parse(&format!("[s]\n{}", ini::line("k", &entry.value))).unwrap();
        assert_eq!((again.len(), &again[0].value), (1, &entry.value));
    }
}

pub fn policy(bytes: &[u8]) {
    if let Err(error) = Policy::parse(&String::from_utf8_lossy(bytes), "policy".as_ref()) {
        assert!(error.to_string().contains("line "));
    }
}

pub fn source(bytes: &[u8]) {
    let base: Source = "https://h.example/lab/".parse().unwrap();
    let offered = format!("https://h.example{}", String::from_utf8_lossy(bytes)).parse::<Source>();
    if let Some(url) = offered.as_ref().ok().and_then(Source::url).filter(|url| base.covers(url)) {
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        assert!(heatshield::paths::normalized((*path).as_ref()).starts_with("/lab"));
        assert_eq!(url.origin().ascii_serialization(), "https://h.example");
    }
}

pub fn component(bytes: &[u8]) {
    if let Ok(component) = Component::new([b"\0asm\x0d\0\x01\0", bytes].concat()) {
        assert!(component.bytes.ends_with(bytes));
    }
}

pub fn template(bytes: &[u8]) {
    let data = serde_json::json!({"a": [1, {"b": "é"}], "c": {"d": null}});
    let data = Tree::from(Raw::from(&data));
    let template = String::from_utf8_lossy(bytes);
    let rendered = mustache::render_with(&template, &data, &|_| Ok(String::new()), 1 << 20);
    if !template.contains(['{', '\r', '\u{feff}']) {
        assert_eq!(rendered.unwrap(), template);
    }
}

pub fn output(bytes: &[u8]) {
    let mut gutter = Gutter::new(["0|", "1|"]);
    let pieces = bytes.chunks(3).map(|piece| gutter.push(usize::from(piece[0] % 2), piece));
    for line in pieces.collect::<String>().split_terminator('\n') {
        assert!(line.starts_with("0|") || line.starts_with("1|"));
        assert!(!line.contains(|c: char| c.is_control() && c != '\t'));
    }
}
