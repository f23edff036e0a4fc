//! Where logins come from, and where they go.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

fn has_password(request: &Received) -> bool {
    request.header("Authorization") == Some(&format!("Basic {}", encoded(PASSWORD)))
}

/// Its refusals repeat what they were sent, as a careless server's do.
fn ask_for_password(request: &Received) -> Option<Answer> {
    let said = json!({"errors": [{"code": PASSWORD, "message": request.header("Authorization")}]});
    let refusal = Answer { status: 401, ..Answer::body(said.to_string()) };
    (!has_password(request)).then(|| refusal.header("WWW-Authenticate", "Basic realm=\"lab\""))
}

fn wanting_token_from(realm: String) -> Listener {
    registry(move |request| {
        let challenge =
            format!(r#"Negotiate, bearer Service=lab, error="a, \"b\"", Realm="{realm}""#);
        (request.header("Authorization") != Some("Bearer good"))
            .then(|| Answer::status(401).header("WWW-Authenticate", &challenge))
    })
}

fn token_service() -> Listener {
    Listener::answering(|request| {
        let is_known = has_password(request)
            || String::from_utf8_lossy(&request.body).contains("refresh_token=sesame");
        Answer::body(json!({"access_token": if is_known { "good" } else { "guest" }}).to_string())
    })
}

#[track_caller]
fn assert_got_no_login(server: &Listener) {
    assert!(!server.received().is_empty());
    for request in server.received() {
        assert_eq!(request.header("Authorization"), None);
        assert!(!String::from_utf8_lossy(&request.body).contains("sesame"));
    }
}

#[test]
fn a_password_is_taken_from_each_form_of_dockers_config() {
    let (node, registry) = (Node::new(), registry(ask_for_password));
    let host = host(&registry);
    assert_fails(install(&node, &registry), &format!("no login for {host}; run `docker login"));
    node.log_in(&registry, "sesame");
    assert_fails(push(&node, &registry), "is wrong, or may not push to pushed");

    let answer = json!({"Username": "ada", "Secret": PASSWORD});
    let helper = format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'");
    node.write_program("bin/docker-credential-vault", &helper);
    let none = "#!/bin/sh\necho credentials not found in native keychain; exit 1";
    node.write_program("bin/docker-credential-empty", none);
    let auth = json!({"auth": encoded(PASSWORD)});
    for config in [
        json!({"auths": {format!("https://{host}/v1/"): auth}}),
        json!({"auths": {host: {"username": "ada", "password": PASSWORD}}}),
        json!({"auths": {host: {}}, "credsStore": "vault"}),
        json!({"credsStore": "empty", "credHelpers": {host: "vault"}}),
        json!({"credsStore": "empty", "auths": {host: auth}}),
    ] {
        node.write(".docker/config.json", format!("\u{feff}{config:#}").replace('\n', "\r\n"));
        install(&node, &registry).ok();
    }
    push(&node, &registry).ok();

    let target = format!("oci://{host}/pushed:3");
    let mut by_home = node.command(&["hook", "push", "motd.wasm", &target]);
    Ran::of(by_home.env_remove("DOCKER_CONFIG").env("HOME", node.root())).ok();
}

#[test]
fn trouble_with_a_login_is_named_without_showing_it() {
    let (node, registry) = (Node::new(), registry(ask_for_password));
    let host = host(&registry);
    node.write_program(
        "bin/docker-credential-locked",
        "#!/bin/sh\necho sesame; echo sesame >&2; exit 3",
    );
    node.write_program("bin/docker-credential-plain", "#!/bin/sh\necho sesame");
    for (config, cause) in [
        (json!({"credsStore": "locked"}), "docker-credential-locked failed (exit status: 3)"),
        (json!({"credsStore": "plain"}), "docker-credential-plain printed no JSON"),
        (json!({"credsStore": "absent"}), "docker-credential-absent, which is not on PATH"),
        (json!({"credsStore": "../plain"}), "names a credential helper by a path"),
        (json!({"auths": {host: {"auth": PASSWORD}}}), "config.json is damaged"),
        (json!({"auths": {"127.0.0.1:1": {"auth": encoded(PASSWORD)}}}), "has no login for"),
    ] {
        node.docker_config(config);
        assert_fails(install(&node, &registry), cause);
    }
    node.write(".docker/config.json", "{\"auths\": sesame");
    assert_fails(install(&node, &registry), "config.json is not JSON");
    node.log_in(&registry, PASSWORD);
    fs::set_permissions(node.path(".docker/config.json"), Permissions::from_mode(0o666)).unwrap();
    assert_fails(install(&node, &registry), "anyone can write");

    let in_url = format!("oci://ada:sesame@{host}/motd:1");
    assert_fails(install_from(&node, &in_url), "no user");
    assert_fails(run(&node, &["hook", "push", "motd.wasm", &in_url]), "`docker login`");
}

#[test]
fn a_token_is_asked_for_with_the_login_and_the_scope_that_is_needed() {
    let (node, service) = (Node::new(), token_service());
    let registry = wanting_token_from(format!("{}/token", service.url));
    assert_fails(install(&node, &registry), "has no login for");
    node.log_in(&registry, PASSWORD);
    install(&node, &registry).ok();
    push(&node, &registry).ok();
    assert_eq!(
        Vec::from_iter(service.received().into_iter().skip(1).map(|request| request.path)),
        [
            "/token?service=lab&scope=repository%3Amotd%3Apull",
            "/token?service=lab&scope=repository%3Apushed%3Apull%2Cpush"
        ]
    );
    assert!(!registry.received().iter().any(has_password));

    let helper = r#"#!/bin/sh
        echo '{"Username": "<token>", "Secret": "sesame"}'"#;
    node.write_program("bin/docker-credential-cloud", helper);
    for config in [
        json!({"auths": {host(&registry): {"auth": encoded(""), "identitytoken": "sesame"}}}),
        json!({"credsStore": "cloud"}),
        json!({"auths": {host(&registry): {"registrytoken": "good"}}}),
    ] {
        node.docker_config(config);
        install(&node, &registry).ok();
    }
}

#[test]
fn a_token_that_expires_is_replaced() {
    let mut issued = 0;
    let registry = registry(move |request| {
        let realm = format!("Bearer realm=\"http://{}/token\"", request.header("Host")?);
        if request.path.starts_with("/token") {
            issued += 1;
            return Some(Answer::body(json!({"token": issued.to_string()}).to_string()));
        }
        let valid = if request.path.contains("/blobs/") { "Bearer 2" } else { "Bearer 1" };
        (request.header("Authorization") != Some(valid))
            .then(|| Answer::status(401).header("WWW-Authenticate", &realm))
    });
    install(&Node::new(), &registry).ok();
}

#[test]
fn what_is_public_is_pulled_whatever_has_become_of_the_login() {
    let service = Listener::answering(|request| match request.header("Authorization") {
        Some(_) => Answer::status(401),
        None => Answer::body(r#"{"token": "good"}"#),
    });
    let (node, registry) = (Node::new(), wanting_token_from(service.url.clone()));
    node.log_in(&registry, PASSWORD);
    install(&node, &registry).ok();
    node.docker_config(json!({"credsStore": "absent"}));
    install(&node, &registry).ok();
}

#[test]
fn a_token_service_on_another_host_gets_only_a_login_that_is_stored_for_both() {
    let (node, service) = (Node::new(), token_service());
    let other = host(&service).replace("127.0.0.1", "localhost");
    let registry = wanting_token_from(format!("http://{other}/token"));
    let (right, wrong) = (json!({"auth": encoded(PASSWORD)}), json!({"auth": encoded("other")}));
    for (auths, cause) in [
        (json!({host(&registry): right}), "its token service is on another host"),
        (json!({host(&registry): wrong, &other: right}), "its token service is on another host"),
        (json!({&other: right}), "has no login for"),
    ] {
        node.docker_config(json!({"auths": auths}));
        assert_fails(install(&node, &registry), cause);
    }
    assert_got_no_login(&service);
    node.docker_config(json!({"auths": {host(&registry): right, &other: right}}));
    install(&node, &registry).ok();
}

#[test]
fn a_login_follows_no_redirect_of_the_token_service() {
    let (node, elsewhere) = (Node::new(), token_service());
    let away = elsewhere.url.clone();
    let service = Listener::answering(move |_| Answer::status(307).header("Location", &away));
    let registry = wanting_token_from(service.url.clone());
    node.log_in(&registry, PASSWORD);
    assert_fails(install(&node, &registry), "401");
    node.docker_config(json!({"auths": {host(&registry): {"identitytoken": "sesame"}}}));
    assert_fails(install(&node, &registry), "redirects to another server");
    assert_got_no_login(&elsewhere);
}

#[test]
fn a_store_of_blobs_gets_no_login_even_if_it_asks() {
    let (node, service) = (Node::new(), token_service());
    let challenge = format!("Bearer realm=\"{}\"", service.url);
    let store = Listener::answering(move |request| match request.method.as_str() {
        "PUT" => Answer::status(201),
        _ => Answer::status(401).header("WWW-Authenticate", &challenge),
    });
    let away = store.url.clone();
    let registry = registry(move |request| {
        let sent_away = |status| Answer::status(status).header("Location", &away);
        ask_for_password(request).or_else(|| match request.method.as_str() {
            "GET" if request.path.contains("/blobs/") => Some(sent_away(307)),
            "POST" => Some(sent_away(202)),
            _ => None,
        })
    });
    node.log_in(&registry, PASSWORD);
    assert_fails(install(&node, &registry), &format!("{} answered 401 Unauthorized\n", store.url));
    push(&node, &registry).ok();
    assert_got_no_login(&store);
    assert!(service.received().is_empty());
}

#[test]
fn a_password_for_loopback_does_not_pass_through_a_proxy() {
    let (node, registry, proxy) = (Node::new(), registry(ask_for_password), Listener::new());
    node.log_in(&registry, PASSWORD);
    let target = format!("oci://{}/pushed:2", host(&registry));
    let mut push = node.command(&["hook", "push", &node.write("motd.wasm", hook()), &target]);
    Ran::of(push.env("http_proxy", &proxy.url)).ok();
    assert!(proxy.received().is_empty());
}
