use std::io::Read;
use std::net::TcpListener;
use std::time::Duration;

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
fn a_port_that_is_closed_on_the_machine_is_closed_in_the_copy() {
    let open = TcpListener::bind("127.0.0.1:0").unwrap();
    let [up, down] = [&open, &TcpListener::bind("127.0.0.1:0").unwrap()]
        .map(|listener| listener.local_addr().unwrap().port());
    let node = isolated(&format!("tcp = ['127.0.0.1:{up}', '127.0.0.1:{down}']"));
    let attempts = trying(&[
        format!("bash -c ': >/dev/tcp/127.0.0.1/{down}'"),
        format!("python3 -c 'import socket; socket.create_connection((\"localhost\", {down}), 9)'"),
        format!("curl http://127.0.0.1:{down}/"),
        "curl http://refused.example/".into(),
    ]);
    let lines =
        format!("{attempts}bash -c ': >/dev/udp/127.0.0.1/{up}; : >/dev/tcp/127.0.0.1/{up}'");
    assert_eq!(printed(&node, &lines), "");
    open.set_nonblocking(true).unwrap();
    assert_eq!(open.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_transfer_arrives_whole_or_is_seen_to_break() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let served = std::thread::spawn(move || {
        let (broken, _) = server.accept().unwrap();
        rustix::net::sockopt::set_socket_linger(&broken, Some(Duration::ZERO)).unwrap();
        (&broken).read_exact(&mut [0]).unwrap();
        drop(broken);
        let (mut slow, mut arrived) = (server.accept().unwrap().0, 0);
        while let count @ 1.. = slow.read(&mut [0; 1 << 16]).unwrap() {
            arrived += count;
            std::thread::sleep(Duration::from_millis(10));
        }
        arrived
    });
    let lines = format!(
        "bash -c 'exec 3<>{0}; echo >&3; cat <&3 2>/dev/null || echo broken; head -c 8000000 /dev/zero >{0}'",
        format_args!("/dev/tcp/127.0.0.1/{}", address.port())
    );
    assert_eq!(printed(&isolated(&format!("tcp = ['{address}']")), &lines), "broken\n");
    assert_eq!(served.join().unwrap(), 8_000_000);
}

#[test]
fn the_proxy_outlasts_sudo_and_a_login() {
    let server = Listener::answering(|_| Answer::body("a"));
    for grants in ["", "read = ['/etc']"] {
        let node = isolated(&format!("http = ['{}']\n{grants}", server.url));
        let lines =
            format!("sudo curl -fsS {0}; su - root -s /bin/sh -c 'curl -fsS {0}'", server.url);
        assert_eq!(printed(&node, &lines), "aa", "{grants}");
    }
}

#[test]
fn the_last_remedy_allows_all_that_was_refused() {
    let applied = isolated("").deploy(script("curl -s http://a.example http://b.example"));
    applied.failed_with(r#"http = ["http://a.example", "http://b.example"]"#);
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
