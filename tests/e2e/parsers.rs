//! Seeded property tests: real input, damaged at random, gives an error or a safe value.

use heatshield::capability::files::Refusal;
use heatshield::catalog::Component;
use heatshield::model::{Deployment, Kind, Outcome};
use heatshield::policy::{Policy, Source};
use heatshield::settings::ini;
use heatshield::template::{Environment, Template, Turn, recognize};
use heatshield::text::Gutter;
use heatshield::worker::protocol::{self, Request};

use crate::support::*;

const ROUNDS: usize = 3000;

/// Copies of `sample` with a few bytes changed, cut or repeated.
fn damaged(sample: &[u8], seed: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..ROUNDS).map(move |_| {
        let mut bytes = sample.to_vec();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..=bytes.len());
            let end = (place + random.usize(..4)).min(bytes.len());
            let pieces: [&[u8]; 9] =
                [b"", b"../", b"/", b"\n", b"\"", b"\x1b", b"\\u0000", b"%2f", &[random.u8(..)]];
            bytes.splice(place..end, pieces[random.usize(..pieces.len())].iter().copied());
        }
        bytes
    })
}

fn damaged_text(sample: &str, seed: u64) -> impl Iterator<Item = String> {
    damaged(sample.as_bytes(), seed).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

#[test]
fn any_deployment_has_an_id_and_a_group_that_are_safe_in_paths() {
    let sample = json!({"id": "some-id", "group": "component", "inputs": [{"name": "a", "type": "String", "value": 1}],
        "config": {"configs": [{"actions": ["CREATE"], "tool": "some-tool"}]}});
    let mut parsed = 0;
    for value in
        damaged_text(&sample.to_string(), 1).filter_map(|text| serde_json::from_str(&text).ok())
    {
        let deployment = Deployment::new(value);
        let group = if let Kind::Hook(group) = &deployment.kind { group.as_str() } else { "none" };
        for name in [deployment.id.as_str(), group] {
            assert!(
                !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0']),
                "{name:?}"
            );
        }
        parsed += 1;
    }
    assert!(parsed > 100);
}

#[test]
fn a_url_that_a_source_covers_stays_on_its_server_and_below_its_path() {
    let base: Source = "https://hooks.example.org/lab/".parse().unwrap();
    let urls = damaged_text("https://hooks.example.org/lab/tenant/a.wasm", 2)
        .filter_map(|text| text.parse::<url::Url>().ok());
    let covered = Vec::from_iter(urls.filter(|url| base.covers(url)));
    for url in &covered {
        let path =
            percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
        assert!(heatshield::paths::normalized(path.as_ref()).starts_with("/lab"), "{url}");
        assert_eq!(url.origin().ascii_serialization(), "https://hooks.example.org");
    }
    assert!(covered.len() > 100);
}

#[test]
fn errors_in_settings_and_policy_always_name_a_line() {
    let settings = "[DEFAULT]\ncollectors = cfn\n# note\n[cfn]\npath: 'server.Metadata'\n";
    let policy =
        "stacks = ['a/*']\n[hook.a]\nwrite = ['/etc/a']\nmemory = '1MiB'\nhttp = ['http://a:1']\n";
    let errors = damaged_text(settings, 3).filter_map(|text| ini::parse(&text).err());
    let errors = Vec::from_iter(errors.chain(
        damaged_text(policy, 4).filter_map(|text| Policy::parse(&text, "p".as_ref()).err()),
    ));
    errors.iter().for_each(|error| assert_contains(error.to_string(), "line "));
    assert!(errors.len() > ROUNDS);
}

#[test]
fn a_workers_message_is_taken_whole_or_not_at_all() {
    let frame =
        protocol::encode(&Request::Refused(Refusal::Read("/etc/some/file".into()))).unwrap();
    for mut bytes in damaged(&frame, 5) {
        let before = bytes.clone();
        match protocol::take_request(&mut bytes) {
            Ok(Some(_)) => assert!(bytes.len() + 4 < before.len() && before.ends_with(&bytes)),
            _ => assert_eq!(bytes, before),
        }
    }
    assert!(protocol::take_request(&mut vec![0xff; 4]).is_err(), "it would wait for 4 GiB");
}

#[test]
fn a_damaged_component_is_an_error_or_has_its_own_digest() {
    let sample =
        wat::parse_str(r#"(component (core module (@custom "heatshield-manifest" "name = 'a'")))"#)
            .unwrap();
    let original = Component::new(sample.clone()).unwrap();
    assert_eq!(original.manifest.name, "a");
    for component in damaged(&sample, 6).filter_map(|bytes| Component::new(bytes).ok()) {
        assert_eq!(component.digest == original.digest, component.bytes == original.bytes);
    }
}

#[test]
fn any_output_becomes_inert_lines_behind_a_margin() {
    let mut gutter = Gutter::new(["0|", "1|"]);
    let pieces = damaged("some\r\nlines é😀\n".as_bytes(), 7).enumerate();
    let text: String = pieces.map(|(index, bytes)| gutter.push(index / 3 % 2, &bytes)).collect();
    for line in text.split_terminator('\n') {
        assert!(line.starts_with("0|") || line.starts_with("1|"), "{line:?}");
        assert!(!line.contains(|c: char| c.is_control() && c != '\t'), "{line:?}");
    }
}

#[test]
fn any_template_that_is_accepted_gives_deployments_that_nobody_waits_for() {
    let file = repository("tests/lab/templates/functions.yaml");
    let mut deployments = 0;
    for text in damaged_text(&std::fs::read_to_string(&file).unwrap(), 9).take(ROUNDS / 6) {
        let Ok(Some(parsed)) = recognize(&text, &file) else { continue };
        let Ok(template) = Template::new(parsed, &file, Environment::default(), None) else {
            continue;
        };
        let mut progress = template.start();
        while let Some(wave) = progress.next_wave() {
            for turn in wave {
                let Turn::Ready(deployment) = turn else { continue };
                assert!(!heatshield::signal::is_awaited(&deployment));
                progress.complete(&deployment.id, Some(&Outcome::default()));
                deployments += 1;
            }
        }
    }
    assert!(deployments > 100, "{deployments}");
}
