//! Deadlines, proxies, and errors that say which repair is needed.

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use super::{keystone, login, node_and_heat};
use crate::support::*;

/// A server that writes `start` to each client, and then a space at a time.
fn dripping(start: &'static str) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            std::thread::sleep(Duration::from_millis(100));
            let _ = client.write_all(start.as_bytes());
            while client.write_all(b" ").is_ok() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    });
    address
}

fn error_kind(node: &Node) -> Value {
    node.agent_once();
    node.status()["sources"][0]["error"]["kind"].clone()
}

#[test]
fn fault_9_a_server_that_drips_bytes_runs_into_the_deadline() {
    for start in
        ["HTTP/1.1 200 OK\r\nX-Slow: ", "HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n"]
    {
        let node = Node::new();
        node.poll(&format!("http://{}\ntimeout = 1", dripping(start)));
        assert_eq!(error_kind(&node), "timeout");
    }
}

#[test]
fn status_tells_dns_connect_tls_auth_and_catalog_apart() {
    let node = Node::new();
    // The resolver refuses a label this long without asking anyone.
    let unresolvable = format!("http://{}.invalid", "x".repeat(70));
    let not_tls = format!("https://{}", dripping("HTTP/1.1 400 Bad Request\r\n\r\n"));
    for (url, kind) in
        [(unresolvable.as_str(), "dns"), ("http://127.0.0.1:1", "connect"), (&not_tls, "tls")]
    {
        node.poll(url);
        assert_eq!(error_kind(&node), kind);
    }
    let cloud = keystone("orchestration", |_| Answer::status(404));
    for (extra, kind) in
        [("password = wrong", "auth"), ("region_name = three", "catalog"), ("", "status")]
    {
        node.settings(&format!("collectors = heat\n{}{extra}", login("heat", &cloud)));
        assert_eq!(error_kind(&node), kind);
        assert_contains(node.run(&["status"]).ok(), &format!("{kind} error"));
    }
}

#[test]
fn proxy_variables_apply_to_polls_and_signals() {
    let (node, proxy) = node_and_heat();
    node.poll("http://127.0.0.1:1/metadata");
    let listed = script("true").with_input("deploy_signal_id", "http://127.0.0.1:1/signal");
    proxy.serve(json!({"deployments": [listed]}).to_string());
    let mut agent = node.command(&["agent", "--once"]);
    Ran::of(agent.env("http_proxy", &proxy.listener.url).env("no_proxy", "127.0.0.1")).ok();
    assert!(proxy.listener.received().is_empty());
    Ran::of(agent.env_remove("no_proxy")).ok();
    assert_eq!(proxy.listener.signals_for("http://127.0.0.1:1/signal").len(), 1);
}

#[test]
fn a_proxy_gets_its_password_and_is_named_without_it_when_it_is_down() {
    let (node, proxy) = node_and_heat();
    node.poll("http://127.0.0.1:2/metadata");
    let mut agent = node.command(&["agent", "--once"]);
    agent.env("http_proxy", proxy.listener.url.replace("//", "//me:sesame@"));
    Ran::of(agent.env("no_proxy", "127.0.0.1:2")).ok();
    assert!(proxy.listener.received().is_empty());
    Ran::of(agent.env("no_proxy", "127.0.0.1:3")).ok();
    let asked = proxy.listener.received();
    assert_eq!(asked[0].header("Proxy-Authorization"), Some("Basic bWU6c2VzYW1l"));

    proxy.answer_polls_with(407);
    assert_contains(
        Ran::of(&mut agent).stderr,
        &format!("proxy {} answered 407", proxy.listener.url),
    );
    let log = Ran::of(agent.env("http_proxy", "me:sesame@127.0.0.1:1")).stderr;
    assert_contains(&log, "was not reached: the proxy http://127.0.0.1:1 failed to connect");
    assert!(!log.contains("sesame"), "{log}");
}

#[test]
fn what_a_proxy_may_have_answered_itself_says_so() {
    let (node, proxy) = node_and_heat();
    node.poll("http://127.0.0.1:2/metadata");
    proxy.serve("<html>Please log in</html>");
    let mut agent = node.command(&["agent", "--once"]);
    agent.env("http_proxy", proxy.listener.url.replace("//", "//me:sesame@"));
    for (status, said) in [(403, "403"), (503, "503"), (200, "bad JSON")] {
        proxy.answer_polls_with(status);
        let log = Ran::of(&mut agent).stderr;
        assert_contains(&log, said);
        assert_contains(&log, &format!("through the proxy {}", proxy.listener.url));
        assert!(!log.contains("sesame"), "{log}");
    }
}
