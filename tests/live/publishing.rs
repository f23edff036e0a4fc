//! `hook push` and private registries, with the real docker-registry and oras.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use crate::distribution::{author, shell, start_registry};
use crate::support::*;
use crate::tls::{make_certificates, start_server};

const PASSWORD: &str = "open: sesame";
const HTPASSWD: &str = "ada:$2b$04$D5vtTDMp60OHMJmH3txiIeO1vbCfyG5pLOwtSmnkPoDiGE9to3UZi";
const TLS: &str = "tls: {certificate: server.pem, key: server.key}";

/// Settings for a registry that checks passwords itself.
pub fn by_password(node: &Node) -> String {
    format!("auth: {{htpasswd: {{realm: lab, path: {}}}}}", node.write("htpasswd", HTPASSWD))
}

/// A token service for `hooks/probe`, which grants the actions that are asked for to whoever has
/// the password. Also returns the settings for a registry that trusts it.
fn by_token(node: &Node) -> (Listener, String) {
    let certificate = shell(
        node,
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tokens -keyout tokens.key -out tokens.pem
        openssl x509 -in tokens.pem -outform DER | base64 -w0",
    );
    let [nothing, pull, push] = [&[][..], &["pull"], &["pull", "push"]].map(|actions| {
        let header = json!({"typ": "JWT", "alg": "RS256", "x5c": [certificate]});
        let access = json!([{"type": "repository", "name": "hooks/probe", "actions": actions}]);
        let claims = json!({"iss": "lab", "aud": "lab", "exp": u32::MAX, "access": access});
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        node.write("token", signed.join("."));
        let signature =
            shell(node, "openssl dgst -sha256 -sign tokens.key token | basenc -w0 --base64url");
        let token = format!("{}.{}", signed.join("."), signature.trim_end_matches('='));
        json!({"token": token}).to_string()
    });
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("ada:{PASSWORD}")));
    let service = Listener::answering(move |request| match request.header("Authorization") {
        None => Answer::body(nothing.clone()),
        Some(given) if given != login => Answer::status(401),
        _ if request.path.contains("push") => Answer::body(push.clone()),
        _ => Answer::body(pull.clone()),
    });
    let realm = &service.url;
    let settings = format!(
        "auth: {{token: {{realm: '{realm}', service: lab, issuer: lab, rootcertbundle: tokens.pem}}}}"
    );
    (service, settings)
}

pub fn log_in(node: &Node, address: &str, flags: &str) {
    shell(
        node,
        &format!("echo '{PASSWORD}' | oras login {flags} -u ada --password-stdin {address}"),
    );
}

#[test]
fn a_hook_is_pushed_to_a_private_registry_and_installed_from_it() {
    for uses_tokens in [false, true] {
        let node = Node::new();
        make_certificates(&node);
        node.settings(&format!("ca_file = {}", node.at("ca.pem")));
        let service = uses_tokens.then(|| by_token(&node));
        let ((address, _registry), flags) = match &service {
            Some((_, settings)) => (start_registry(&node, "", settings), "--plain-http"),
            None => (
                start_registry(&node, TLS, &by_password(&node)),
                "--plain-http=false --ca-file ca.pem",
            ),
        };
        let (digest, name) = (author(&node), format!("{address}/hooks/probe"));
        let source = format!("oci://{name}:1");
        let push = || node.run(&["hook", "push", "hook.wasm", &source, "--json"]);
        assert_contains(push().stderr, &format!("run `docker login {address}`"));

        log_in(&node, &address, flags);
        node.run(&["hook", "sign", "hook.wasm", "--key", "lab.key"]).ok();
        let pushed = push().json();
        assert_eq!(pushed["sha256"], digest.to_string());
        assert_eq!(push().json(), pushed);

        // What we pushed, another client pulls and minisign accepts.
        let manifest = shell(&node, &format!("oras resolve {flags} {name}:1")).trim().to_owned();
        assert_eq!(pushed["manifest"], manifest.trim_start_matches("sha256:"));
        shell(
            &node,
            &format!(
                "oras pull {flags} -o pulled {name}:1
                oras pull {flags} -o pulled {name}:sha256-{digest}.minisig
                minisign -V -m pulled/hook.wasm -p lab.pub"
            ),
        );

        let from_policy = |pin: &str| {
            let keys = "keys = ['{root}/lab.pub']";
            node.policy(&format!("[hook.probe]\nsource = '{source}'\nsha256 = '{pin}'\n{keys}"));
            node.deploy(probe(&[]))
        };
        from_policy(&manifest).failed_with(&format!("the component in it, which is {digest}"));
        std::fs::rename(node.path(".docker"), node.path("away")).unwrap();
        from_policy(&digest.to_string()).failed_with("has no login for");
        std::fs::rename(node.path("away"), node.path(".docker")).unwrap();
        let realms = service.iter().map(|(service, _)| service.url.clone());
        let sources = Vec::from_iter(realms.chain([format!("oci://{address}/")]));
        node.policy(&format!("[hook.wasm]\naccept = 'any'\nsources = {sources:?}"));
        let options = json!({"component": {"url": source, "sha256": digest}});
        let from_template = probe(&[]).with("group", "wasm").with("options", options);
        node.deploy(from_template).failed_with("a template fetches only what is public");
        from_policy(&digest.to_string()).complete();

        let by_digest = format!("oci://{name}@{manifest}");
        for (group, args) in [("a", &[&*source, "--sha256", &manifest][..]), ("b", &[&*by_digest])]
        {
            std::fs::remove_dir_all(node.path("var/lib/heatshield/components")).unwrap();
            let mut install =
                node.command(&["hook", "install", "--key", "lab.pub", "--group", group]);
            assert_contains(Ran::of(install.args(args)).ok(), &digest.to_string());
            node.deploy(probe(&[]).with("group", group)).complete();
        }
    }
}

/// A proxy that takes every CONNECT to `address`.
fn proxy_to(address: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&address).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

/// A registry that sends whoever wants a blob to the host `blobs.test`.
const REDIRECTING: &str = r#"
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        is_blob = "/blobs/" in self.path
        body = open("hook.wasm" if is_blob else "manifest.json", "rb").read()
        self.send_response(307 if is_blob and self.headers["Host"] != "blobs.test" else 200)
        self.send_header("Location", "https://blobs.test" + self.path)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
"#;

#[test]
fn a_template_fetches_from_hosts_that_only_the_proxy_can_resolve_if_they_are_in_sources() {
    let node = Node::new();
    make_certificates(&node);
    node.settings(&format!("ca_file = {}", node.at("ca.pem")));
    shell(
        &node,
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=server \
            -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:registry.test,DNS:blobs.test",
    );
    let digest = author(&node);
    let layer = json!({"mediaType": "application/wasm", "digest": format!("sha256:{digest}")});
    node.write("manifest.json", json!({"layers": [layer]}).to_string());
    let _registry = start_server(&node, REDIRECTING);
    let proxy = proxy_to(format!("127.0.0.1:{}", node.wait_for_file("port")));

    // In a mount namespace of its own, heatshield has no DNS to ask.
    node.write("nsswitch.conf", "hosts: files\n");
    let without_dns =
        "mount --bind nsswitch.conf /etc/nsswitch.conf; exec \"$0\" apply --json list.json";
    let deploy = |sources: &str| {
        node.policy(&format!("[hook.wasm]\naccept = 'any'\nsources = [{sources}]"));
        let component = json!({"url": "oci://registry.test/probe:1", "sha256": digest});
        let listed =
            probe(&[]).with("group", "wasm").with("options", json!({"component": component}));
        node.write("list.json", listed.to_string());
        let mut command = node.program("unshare");
        command.args(["--mount", "sh", "-ec", without_dns, BINARY]).env("https_proxy", &proxy);
        Ran::of(&mut command).applied().remove(0)
    };
    deploy("'oci://registry.test'").failed_with("add \"https://blobs.test\" to `sources`");
    deploy("'oci://registry.test', 'https://blobs.test'").complete();
}
