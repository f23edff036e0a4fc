use std::net::TcpListener;

use super::*;

fn address(server: &Listener) -> &str {
    &server.url["http://".len()..]
}

fn audit(node: &Node) -> Value {
    node.status()["deployments"][0]["audit"].clone()
}

#[test]
fn bodies_of_any_size_pass_through_the_proxy() {
    let server = Listener::answering(|request| Answer::body(request.body.clone()));
    let node = isolated(&format!("http = ['{}']", server.url));
    let lines = format!(
        "head -c 20000000 /dev/urandom > sent
        curl -fsS -H Expect: -H 'Host: other' --data-binary @sent {0}/whole | cmp sent
        curl -fsS -H Expect: -T - {0}/chunked < sent | cmp sent
        curl -fsS {0}/one {0}/two",
        server.url
    );
    printed(&node, &lines);
    let seen = server.received();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|one| one.path.as_str())),
        ["/whole", "/chunked", "/one", "/two"]
    );
    assert_eq!(seen[0].header("Host"), Some(address(&server)));
    assert_eq!(audit(&node)["hosts"], json!([server.url]));
}

#[test]
fn a_tunnel_needs_the_https_origin() {
    let server = Listener::answering(|_| Answer::body("hello"));
    let (tunnel, https) = (
        format!("curl -fsS --proxytunnel {}", server.url),
        format!("https://{}", address(&server)),
    );
    assert_eq!(printed(&isolated(&format!("http = ['{https}']")), &tunnel), "hello");
    isolated(&format!("http = ['{}']", server.url)).deploy(script(&tunnel)).failed_with(&https);
    assert_eq!(server.received().len(), 1);
}

#[test]
fn other_destinations_are_refused_and_recorded_with_their_remedy() {
    let (granted, other) = (Listener::new(), Listener::new());
    let node = isolated(&format!("http = ['{}']", granted.url));
    let direct = trying(&[&granted.url, &other.url].map(|url| format!("curl --noproxy '*' {url}")));
    let applied = node.deploy(script(&format!("{direct}curl -fs {}", other.url)));
    applied.failed_with(&format!("http = [\"{}\", \"{}\"]", granted.url, other.url));
    assert_eq!(applied.text("deploy_stdout"), "");
    assert_eq!(audit(&node)["refusals"], json!([{"http": other.url}]));
    assert!(granted.received().is_empty() && other.received().is_empty());
}

#[test]
fn a_name_that_leads_to_loopback_needs_that_address_granted() {
    let server = Listener::new();
    let by_name = server.url.replace("127.0.0.1", "localhost");
    let fetch = || script(&format!("curl -fs {by_name}"));
    isolated(&format!("http = ['{by_name}']")).deploy(fetch()).failed_with(&server.url);
    assert!(server.received().is_empty());
    isolated(&format!("http = ['{by_name}', '{}']", server.url)).deploy(fetch()).complete();
}

#[test]
fn a_tcp_grant_appears_at_its_address_with_or_without_the_proxy() {
    let (server, other) = (Listener::answering(|_| Answer::body("hello ")), Listener::new());
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let node = isolated(&format!("tcp = ['{}', '{closed}', '192.0.2.1:5432']", address(&server)));
    let attempts = trying(&[
        format!("curl --noproxy '*' {}", other.url),
        format!("curl --noproxy '*' {closed}"),
    ]);
    let lines = format!(
        "{attempts}curl -fsS --noproxy '*' {0}; curl -fsS {0}; ss -Hltn src 192.0.2.1 | wc -l",
        server.url
    );
    assert_eq!(printed(&node, &lines), "hello hello 1\n");
    assert!(other.received().is_empty());
}

#[test]
fn a_server_inside_the_copy_has_the_low_ports_to_itself() {
    let lines = "echo inside > page; python3 -m http.server -b 127.0.0.1 80 > /dev/null 2>&1 &
        until curl -fs --noproxy '*' http://127.0.0.1/page; do kill -0 $!; sleep 0.1; done
        curl -fsS http://localhost/page";
    assert_eq!(printed(&isolated(""), lines), "inside\ninside\n");
}

#[test]
fn apt_installs_a_package_through_the_proxy() {
    let builder = Node::new();
    builder.write("package/usr/share/heatshield-test/file", "installed");
    let control = "Package: heatshield-test\nVersion: 1\nArchitecture: all\nMaintainer: A <a@example.org>\nDescription: A\n";
    builder.write("package/DEBIAN/control", control);
    let index = "dpkg-deb -b package a.deb; (cat package/DEBIAN/control; echo Filename: a.deb
        echo Size: $(stat -c %s a.deb); echo SHA256: $(sha256sum < a.deb | cut -c-64)) > Packages";
    Ran::of(builder.program("sh").args(["-ec", index])).ok();
    let served = builder.root().to_owned();
    let server = Listener::answering(move |request| {
        std::fs::read(served.join(&request.path[1..])).map_or(Answer::status(404), Answer::body)
    });
    let node = isolated(&format!("write = ['/etc', '/usr', '/var']\nhttp = ['{}']", server.url));
    let lines = format!(
        "rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*
        echo 'deb [trusted=yes] {} ./' > /etc/apt/sources.list
        (apt-get update && apt-get install -y heatshield-test) >&2; cat /usr/share/heatshield-test/file",
        server.url
    );
    assert_eq!(printed(&node, &lines), "installed");
    assert!(!std::path::Path::new("/usr/share/heatshield-test").exists());
}
