//! The deployments that we read from a template, beside those that the real Heat sends for it.
//!
//! No hook runs. Both sides are given the same made-up results.

use std::path::Path;

use heatshield::files;
use heatshield::http::{Client, Method, Request};
use heatshield::model::{Deployment, Outcome};
use heatshield::template::{self, Environment, Template, Turn};

use crate::lab::{Stack, poll};
use crate::support::*;

#[test]
fn we_read_each_template_of_the_lab_as_heat_does() {
    let mut all = files::list(&repository("tests/lab/templates")).unwrap();
    // It is `chain` with more steps, and would take most of the time.
    all.retain(|file| !file.ends_with("chain10.yaml"));
    assert!(all.len() >= 9);
    std::thread::scope(|scope| {
        for file in &all {
            scope.spawn(|| compare(file));
        }
    });
}

fn compare(file: &Path) {
    let text = files::read_text(file).unwrap();
    let parsed = template::recognize(&text, file).unwrap().unwrap();
    let is_fleet = parsed["resources"].get("server").is_none();
    let ours = Template::new(parsed, file, Environment::default(), None).unwrap();
    let stack = Stack::create(&text, if is_fleet { json!({"count": 1}) } else { json!({}) });
    let group = is_fleet.then(|| stack.nested("servers"));
    let listed = || {
        let metadata = group.as_ref().map_or_else(|| stack.metadata(), |one| one.metadata_of("0"));
        let list = metadata["deployments"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(list.into_iter().map(Deployment::new))
    };

    let (mut progress, mut compared) = (ours.start(), 0);
    while let Some(wave) = progress.next_wave() {
        for turn in wave {
            let Turn::Ready(ours) = turn else { panic!("{file:?}: a deployment is blocked") };
            let resource = ours.input("deploy_resource_name");
            let heats = poll(&format!("{resource:?} of {file:?}"), || {
                listed().into_iter().find(|one| one.input("deploy_resource_name") == resource)
            });
            let is_named = !heats.name().starts_with("test-");
            assert!(!is_named || ours.name() == heats.name(), "{file:?}: {}", ours.name());
            assert_eq!(comparable(&ours), comparable(&heats), "{resource:?} of {file:?}");

            compared += 1;
            let mut outcome = Outcome::success("out".into(), "err".into());
            outcome.0.insert("result".into(), format!("result {compared}").into());
            answer(&heats, &outcome);
            progress.complete(&ours.id, Some(&outcome));
        }
    }
    stack.reaches("CREATE_COMPLETE");
    let sent = listed();
    assert_eq!(sent.len(), compared, "{file:?}");

    stack.delete();
    if text.contains("[DELETE]") {
        let last =
            poll("the last action", || listed().pop().filter(|one| one.action() == "DELETE"));
        answer(&last, &Outcome::default());
    }
}

fn answer(deployment: &Deployment, outcome: &Outcome) {
    let Some(url) = deployment.input("deploy_signal_id") else { return };
    let request = Request::new(Method::POST, url.parse().unwrap()).json(json!(outcome).to_string());
    let reply = Client::default().send(&request.timeout(std::time::Duration::from_secs(120)));
    assert_eq!(reply.unwrap().status, 200);
}

/// Without ids, credentials and the time, and without the words in which Heat describes its inputs.
fn comparable(deployment: &Deployment) -> Value {
    let mut document = deployment.without_signal_credentials().document;
    let members = document.as_object_mut().unwrap();
    members.retain(|key, _| !["id", "name", "creation_time"].contains(&key.as_str()));
    for input in document["inputs"].as_array_mut().unwrap() {
        let name = input["name"].as_str().unwrap().to_owned();
        if name.starts_with("deploy_") {
            input.as_object_mut().unwrap().shift_remove("description");
        }
        if name == "deploy_server_id" || name == "deploy_stack_id" {
            input["value"] = Value::Null;
        }
    }
    document
}
