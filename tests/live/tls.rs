//! A private CA or a self-signed certificate, for polls and signals alike.

use crate::support::*;

/// Answers GET with the file `metadata.json`, and notes each POST in `signals`.
/// A POST to `/?URL` is redirected to that URL.
pub const SERVER: &str = r#"
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("X-Reply", "yes")
        self.end_headers()
        self.wfile.write(open("metadata.json", "rb").read())
    def do_POST(self):
        if "?" in self.path:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(307)
            self.send_header("Location", self.path.partition("?")[2])
            self.send_header("Content-Length", 0)
            return super().end_headers()
        open("signals", "ab").write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        self.do_GET()
    def end_headers(self):
        self.send_header("Content-Length", len(open("metadata.json", "rb").read()))
        super().end_headers()
"#;

const LISTEN: &str = r#"
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
open("port", "w").write(str(server.server_port))
server.serve_forever()
"#;

/// Serves with the `Handler` that this Python defines, and writes the port to the file `port`.
pub fn start_server(node: &Node, handler: &str) -> Background {
    let program = format!("import http.server, ssl{handler}{LISTEN}");
    node.start(node.program("python3").args(["-c", &program]))
}

/// Writes `ca.pem`, and `server.pem` and `server.key` for 127.0.0.1.
pub fn make_certificates(node: &Node) {
    let commands = "
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=test-ca -keyout ca.key -out ca.pem
        $new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    Ran::of(node.program("sh").args(["-ec", commands])).ok();
}

#[test]
fn fault_24_certificates_are_checked_and_a_private_ca_can_be_named() {
    let node = Node::with_policy(HOST_SCRIPTS);
    make_certificates(&node);
    let _server = start_server(&node, SERVER);
    let url = format!("https://127.0.0.1:{}/", node.wait_for_file("port"));
    let list_another = || {
        let listed = script("true").with_input("deploy_signal_id", url.as_str());
        node.write("metadata.json", json!({"deployments": [listed]}).to_string());
    };
    list_another();
    node.poll(&url);
    assert_contains(node.agent_once(), "a private CA goes in `ca_file`");
    assert_eq!(node.status()["sources"][0]["error"]["kind"], "tls");

    Ran::of(node.command(&["agent", "--once"]).env("REQUESTS_CA_BUNDLE", node.path("ca.pem"))).ok();
    list_another();
    node.write(
        "etc/os-collect-config.conf.d/ca.conf",
        format!("[DEFAULT]\nca_file = {}", node.at("ca.pem")),
    );
    node.agent_once();
    assert_eq!(node.read("signals").lines().count(), 2);

    // A hook's own requests trust the same CAs.
    let source = repository("tests/hooks/probe.wasm");
    node.policy(&format!("[hook.probe]\nsource = {source:?}\nhttp = ['{url}']"));
    assert_contains(node.deploy(probe(&[&["http", &url]])).text("result"), "200 {");
}

#[test]
fn no_redirect_takes_a_result_or_a_password_from_https_to_http() {
    let (node, plain) = (Node::with_policy(HOST_SCRIPTS), Listener::new());
    make_certificates(&node);
    let _server = start_server(&node, SERVER);
    let url = format!("https://127.0.0.1:{}/?{}", node.wait_for_file("port"), plain.url);
    let login = ["deploy_user_id", "deploy_password", "deploy_project_id"]
        .into_iter()
        .chain(["deploy_stack_id", "deploy_resource_name"])
        .fold(script("true"), |deployment, name| deployment.with_input(name, "x"));
    for deployment in [
        script("true").with_input("deploy_signal_id", url.as_str()),
        login.with_input("deploy_auth_url", url.as_str()),
    ] {
        let mut apply = node.apply_command(&deployment);
        let ran = Ran::of(apply.env("REQUESTS_CA_BUNDLE", node.path("ca.pem")));
        assert!(plain.received().is_empty());
        assert_contains(ran.stderr, "never go from https to http");
    }
}

/// Serves under what `openssl req -x509` makes with these arguments, and has the node poll there.
fn self_signed(node: &Node, arguments: &str) -> Background {
    let make = format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key \
         -out server.pem {arguments}"
    );
    Ran::of(node.program("sh").args(["-ec", &make])).ok();
    serve(node)
}

fn serve(node: &Node) -> Background {
    node.write("metadata.json", r#"{"deployments": []}"#);
    let server = start_server(&node, SERVER);
    node.poll(&format!("https://localhost:{}/", node.wait_for_file("port")));
    server
}

/// Its certificate names the address, so the node polls that.
fn serve_under_a_private_ca(node: &Node) -> Background {
    make_certificates(node);
    let server = serve(node);
    node.poll(&format!("https://127.0.0.1:{}/", node.read("port")));
    server
}

/// Why a poll fails while `variable` names `path`, or nothing.
fn poll_error(node: &Node, variable: &str, path: &str) -> String {
    Ran::of(node.command(&["agent", "--once"]).env(variable, node.path(path)));
    node.status()["sources"][0]["error"]["message"].as_str().unwrap_or_default().into()
}

#[test]
fn a_self_signed_certificate_counts_if_it_is_the_trusted_one_and_has_the_name_and_dates() {
    let expired = "-subj /CN=localhost && \
        openssl x509 -in server.pem -key server.key -days -1 -out old.pem && mv old.pem server.pem";
    for (arguments, cause) in [
        ("-subj /CN=heat -addext subjectAltName=DNS:localhost", ""),
        ("-subj /O=cloud/CN=localhost", ""),
        ("-subj /CN=heat", "not valid for name"),
        ("-subj /CN=localhost -addext subjectAltName=DNS:heat", "not valid for name"),
        ("-subj /CN=localhost/CN=heat", "not valid for name"),
        ("-subj /CN=localhost -addext extendedKeyUsage=serverAuth -addext nsCertType=server", ""),
        ("-subj /CN=localhost -addext extendedKeyUsage=clientAuth", "InvalidPurpose"),
        ("-subj /CN=localhost -addext keyUsage=keyCertSign", "InvalidPurpose"),
        ("-subj /CN=localhost -addext nsCertType=client", "InvalidPurpose"),
        (expired, "Expired"),
    ] {
        let node = Node::new();
        let _server = self_signed(&node, arguments);
        let error = poll_error(&node, "REQUESTS_CA_BUNDLE", "server.pem");
        assert!(
            error.contains(cause) && error.is_empty() == cause.is_empty(),
            "{arguments}: {error}"
        );
    }

    let (node, other) = (Node::new(), Node::new());
    let _servers = [&node, &other].map(|node| self_signed(node, "-subj /CN=localhost"));
    let error = poll_error(&node, "REQUESTS_CA_BUNDLE", &other.at("server.pem"));
    assert_contains(error, "its self-signed certificate, CN=localhost, is not trusted");
}

#[test]
fn a_missing_ca_is_named_and_counts_once_it_arrives() {
    let node = Node::new();
    let _server = serve_under_a_private_ca(&node);
    node.write("store/other.pem", node.read("server.key"));
    std::fs::copy("/etc/ssl/certs/ca-certificates.crt", node.path("store/public.pem")).unwrap();
    let agent = node.start(node.command(&["agent"]).env("SSL_CERT_DIR", node.path("store")));
    let source = || node.status()["sources"][0].clone();
    let error = wait_for("an error", || source()["error"]["message"].as_str().map(String::from));
    assert_contains(error, "its certificate's issuer, CN=test-ca, is not trusted");
    node.write("store/private.pem", node.read("ca.pem"));
    wait_until("a good poll", || source()["error"].is_null());
    drop(agent);

    assert_eq!(poll_error(&node, "REQUESTS_CA_BUNDLE", "store"), "");
    assert_eq!(poll_error(&node, "CURL_CA_BUNDLE", "ca.pem"), "");
    assert_contains(poll_error(&node, "CURL_CA_BUNDLE", "etc"), "holds no PEM certificate");
    let whole = node.read("ca.pem");
    let lacks_a_line = whole.replace(&format!("{}\n", whole.lines().nth(2).unwrap()), "");
    for damaged in [&lacks_a_line, &whole[..200], "-----BEGIN CERTIFICATE--\n"] {
        node.write("store/damaged.pem", format!("{whole}{damaged}"));
        let error = poll_error(&node, "CURL_CA_BUNDLE", "store/damaged.pem");
        assert_contains(error, "damaged.pem is unusable: a certificate in it is damaged");
    }
    assert_eq!(poll_error(&node, "CURL_CA_BUNDLE", "store"), "");

    // The server answers any path, and so serves as an HTTPS proxy too.
    node.poll("http://127.0.0.1:1/");
    let mut agent = node.command(&["agent", "--once"]);
    agent.env("http_proxy", format!("https://127.0.0.1:{}", node.read("port")));
    Ran::of(agent.env("SSL_CERT_FILE", node.path("ca.pem")).env("CURL_CA_BUNDLE", "/gone")).ok();
    assert_eq!(source()["error"], Value::Null);
}

#[test]
fn an_unsupported_algorithm_is_named_with_a_fix_that_works() {
    for (ca_curve, digest, curve, named) in [
        ("P-384", "sha512", "P-256", "the algorithm ecdsa-with-SHA512"),
        ("P-521", "sha256", "P-256", "a key of the kind secp521r1"),
        ("P-256", "sha256", "P-521", "P-521 and Ed448 keys are not supported"),
    ] {
        let node = Node::new();
        let commands = format!(
            "new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve'
            $new:{ca_curve} -subj /CN=ca -keyout ca.key -out ca.pem
            $new:{curve} -{digest} -subj /CN=a -keyout server.key -out server.pem -CA ca.pem \
                -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost"
        );
        Ran::of(node.program("sh").args(["-ec", &commands])).ok();
        let _server = serve(&node);
        let error = poll_error(&node, "REQUESTS_CA_BUNDLE", "ca.pem");
        assert_contains(&error, named);
        assert!(error.len() < 400 && !error.contains("private CA"), "{error}");
        if error.contains("own certificate in `ca_file`") {
            assert_eq!(poll_error(&node, "REQUESTS_CA_BUNDLE", "server.pem"), "");
        }
    }
}

#[test]
fn a_ca_file_may_have_any_comments_and_openssls_trust_settings() {
    let node = Node::new();
    let _server = serve_under_a_private_ca(&node);
    node.write("latin.pem", [b"# Soci\xe9t\xe9\n", node.read("ca.pem").as_bytes()].concat());
    assert_eq!(poll_error(&node, "REQUESTS_CA_BUNDLE", "latin.pem"), "");

    for (settings, is_trusted) in [
        ("", true),
        ("-setalias ours -addtrust serverAuth -addreject clientAuth", true),
        ("-addtrust anyExtendedKeyUsage", true),
        ("-addtrust emailProtection", false),
        ("-addreject serverAuth", false),
    ] {
        let mut openssl = node.program("openssl");
        openssl.args(["x509", "-in", "ca.pem", "-trustout"]).args(settings.split_whitespace());
        node.write("store/ca.pem", Ran::of(&mut openssl).ok());
        for path in ["store/ca.pem", "store"] {
            let error = poll_error(&node, "REQUESTS_CA_BUNDLE", path);
            let cause = if is_trusted { "" } else { "that is trusted for servers" };
            assert!(error.contains(cause) && error.is_empty() == is_trusted, "{settings}: {error}");
        }
    }
}
