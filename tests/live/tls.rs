//! A private CA, for polls and signals alike.

use crate::support::*;

/// Answers GET with the file `metadata.json`, and notes each POST in `signals`.
/// A POST to `/?URL` is redirected to that URL.
pub const SERVER: &str = r#"
import http.server, ssl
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
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
open("port", "w").write(str(server.server_port))
server.serve_forever()
"#;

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
    let _server = node.start(node.program("python3").args(["-c", SERVER]));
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
    let _server = node.start(node.program("python3").args(["-c", SERVER]));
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
