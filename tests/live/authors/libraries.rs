//! What Go's and Python's usual libraries must do in a hook. The jobs are in `libraries.go` and
//! `libraries.py` of the conformance hooks, so that one build serves both suites.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::mpsc;

use crate::distribution::shell;
use crate::support::*;
use crate::tls::{SERVER, make_certificates, start_server};

const TEXT: &str = "Grüße, 世界\r\n";

pub struct Libraries<'a> {
    node: Node,
    component: &'a Path,
}

fn job(name: &str) -> Value {
    let outputs = json!([{"name": "result"}, {"name": "error", "error_output": true}]);
    let case = deployment("conformance", "").with("options", json!({"case": "library"}));
    case.with("outputs", outputs).with_input("job", name)
}

fn fetch(client: &str, url: &str) -> Value {
    job("fetch").with_input("client", client).with_input("url", url)
}

impl<'a> Libraries<'a> {
    pub fn new(component: &'a Path) -> Self {
        Self { node: Node::new(), component }
    }

    pub fn check_go(&self) {
        self.check(&["default", "transport"]);
    }

    pub fn check_python(&self) {
        self.check(&["urllib", "http.client", "requests", "httpx"]);
        self.imports_late();
        self.unrefused(job("unix-socket")).failed_with("a hook has no sockets");
        assert_eq!(self.result(job("platform")), json!(["wasi", "wasm32", true]));
    }

    fn check(&self, clients: &[&str]) {
        for client in clients {
            self.speaks_http(client);
        }
        self.speaks_https(clients);
        self.has_no_sockets();
        self.sets_modes_and_owners();
        self.finds_its_way_through_a_tree();
        self.knows_the_machine();
        self.runs_programs();

        self.grant("");
        assert_eq!(self.result(job("temporary")), 0o600);
        assert_ne!(self.result(job("random")), self.result(job("random")));
    }

    fn grant(&self, lines: &str) {
        self.node.policy(&format!("[hook.conformance]\nsource = {:?}\n{lines}", self.component));
    }

    /// The deployment's end. Nothing must have been refused, or the hook would advise a grant.
    #[track_caller]
    fn unrefused(&self, job: Value) -> Applied {
        let applied = self.node.deploy(job.clone());
        let audit = self.node.read(&format!("var/lib/heatshield/logs/{}.audit", job.id()));
        assert!(audit.contains(r#""refusals": []"#), "{audit}\n{applied:?}");
        applied
    }

    #[track_caller]
    fn result(&self, job: Value) -> Value {
        self.unrefused(job).complete()["result"].clone()
    }

    fn speaks_http(&self, client: &str) {
        println!("HTTP by {client}");
        shell(&self.node, "printf unpacked | gzip >packed");
        let packed = std::fs::read(self.node.path("packed")).unwrap();
        let (elsewhere, (release, released)) = (Listener::new(), mpsc::channel::<()>());
        let away = elsewhere.url.clone();
        let server = Listener::answering(move |request| {
            let takes_gzip =
                request.header("Accept-Encoding").is_some_and(|it| it.contains("gzip"));
            let answer = match &*request.path {
                "/moved" => Answer::status(302).header("Location", "/packed"),
                "/away" => Answer::status(302).header("Location", &away),
                "/packed" if takes_gzip => {
                    Answer::body(packed.clone()).header("Content-Encoding", "gzip")
                }
                "/packed" => Answer::body("unpacked"),
                "/slow" => {
                    // It ends when the test lets go, so the client cannot have had an answer.
                    let _ = released.recv();
                    Answer::status(200)
                }
                _ => Answer { status: 418, ..Answer::body(request.body.clone()) },
            };
            answer.header("X-Reply", "yes")
        });
        let at = |path: &str| fetch(client, &format!("{}{path}", server.url));
        let grant = format!("http = [{:?}]", server.url);

        self.grant("");
        self.node.deploy(at("/")).failed_with("not sent: ").failed_with(&grant);
        assert!(server.received().is_empty());

        self.grant(&grant);
        let long = TEXT.repeat(5000) + ".";
        let echoed = self.result(at("/echo?a=1%202").with_input("text", &*long));
        assert!(echoed == json!([418, "yes", long]));
        let seen = &server.received()[0];
        assert_eq!((&*seen.method, &*seen.path), ("POST", "/echo?a=1%202"));
        assert_eq!(seen.header("X-Word"), Some("sesame"));

        // This one leaves redirects to its caller.
        if client != "http.client" {
            assert_eq!(self.result(at("/moved")), json!([200, "yes", "unpacked"]));
            self.node.deploy(at("/away")).failed_with(&format!("reach {:?}", elsewhere.url));
            assert!(elsewhere.received().is_empty());
        }
        assert_eq!(self.result(at("/slow").with_input("timeout", 100)), "timed out");
        drop(release);
    }

    fn speaks_https(&self, clients: &[&str]) {
        make_certificates(&self.node);
        let _server = start_server(&self.node, SERVER);
        let url = format!("https://127.0.0.1:{}/", self.node.wait_for_file("port"));
        self.grant(&format!("http = [{url:?}]"));
        for client in clients {
            self.unrefused(fetch(client, &url)).failed_with("not sent: ").failed_with("`ca_file`");
        }
        self.node.settings(&format!("ca_file = {}", self.node.at("ca.pem")));
        for client in clients {
            // The server sends the file from which the node has just applied the deployment.
            let fetched = self.result(fetch(client, &url));
            assert_eq!(fetched, json!([200, "yes", self.node.read("metadata.json")]));
        }
        self.unrefused(job("own-ca").with_input("url", url)).failed_with("cannot bring CAs");
    }

    fn has_no_sockets(&self) {
        let server = Listener::new();
        self.grant(&format!("http = [{:?}]", server.url));
        for name in ["socket", "dns"] {
            let tried = self.unrefused(job(name).with_input("url", &*server.url));
            tried.failed_with("a hook has no sockets or DNS");
        }
    }

    fn sets_modes_and_owners(&self) {
        let on = |name: &str, path: &str| job(name).with_input("path", self.node.at(path));
        for (file, mode) in [("srv/old", 0o604), ("srv/tree/run", 0o755), ("outside", 0o600)] {
            let file = self.node.write(file, "");
            std::fs::set_permissions(file, PermissionsExt::from_mode(mode)).unwrap();
        }
        self.grant("write = ['{root}/srv']");
        assert_eq!(self.result(on("files", "srv")), json!([0o604, true, true]));
        for (file, wanted) in [
            ("private", (0o700, 0, 0)),
            ("private/secret", (0o400, 0, 0)),
            ("old", (0o604, 0, 0)),
            ("tool", (0o775, 1, 4321)),
            ("swapped", (0o640, 0, 4321)),
            ("copy/run", (0o755, 0, 0)),
        ] {
            let found = self.node.path("srv").join(file).metadata().unwrap();
            assert_eq!((found.mode() & 0o7777, found.uid(), found.gid()), wanted, "{file}");
        }
        assert_eq!(self.node.read("srv/old"), "new");
        self.unrefused(on("sticky", "srv/private")).failed_with("sticky bit");

        self.node.deploy(on("chmod", "outside")).failed_with("write = ");
        assert_eq!(self.node.mode("outside"), 0o600);
        // Its name only begins like the grant's.
        self.node.deploy(on("write", "srv.conf")).failed_with("write = ");
        assert!(!self.node.path("srv/.conf").exists());
    }

    fn finds_its_way_through_a_tree(&self) {
        // The second is where the link's target seems to be, if it is joined to the path as text.
        let files = ["opt/site/app/shared/c", "opt/site/shared/c"];
        for file in files.into_iter().chain(["opt/site/app/releases/5/d"]) {
            let file = self.node.write(file, "");
            std::fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap();
        }
        let app = self.node.path("opt/site/app");
        symlink("releases/5", app.join("current")).unwrap();
        symlink("../../shared/c", app.join("releases/5/c")).unwrap();
        std::fs::set_permissions(&app, PermissionsExt::from_mode(0o2770)).unwrap();

        self.grant("write = ['{root}/opt/site']");
        let resolved = self.result(job("tree").with_input("path", self.node.at("opt/site")));
        assert_eq!(resolved, self.node.at(files[0]));
        let found = |file: &str| self.node.path(file).metadata().unwrap();
        let seen = files.map(found).map(|found| (found.mode() & 0o7777, found.gid()));
        assert_eq!(seen, [(0o640, 4321), (0o644, 0)]);
        assert_eq!(found("opt/site/app/sub").mode() & 0o7777, 0o2750);
    }

    fn knows_the_machine(&self) {
        self.grant("");
        self.node.deploy(job("identify")).failed_with(r#"read = ["/etc/hostname"]"#);
        self.node.deploy(job("account")).failed_with(r#"read = ["/etc/passwd"]"#);

        let name = rustix::system::uname().nodename().to_str().unwrap().to_owned();
        self.grant("read = ['/etc/hostname', '/etc/passwd', '/etc/group']\nuser = 'daemon'");
        assert_eq!(self.result(job("identify")), json!([name, 1]));
        assert_eq!(self.result(job("account")), json!(["1", "33"]));
        for grant in ["read = ['/etc/hostname']\nwrite = ['{root}/srv']", "exec = 'isolated'"] {
            self.grant(grant);
            assert_eq!(self.result(job("identify")), json!([name, 0]));
        }
    }

    fn runs_programs(&self) {
        self.grant("");
        self.node.deploy(job("programs")).failed_with("exec = ");
        self.grant("exec = 'host'");
        let ran = self.unrefused(job("programs"));
        assert_eq!(ran.complete()["result"], json!([3, "in é /\n", "err\n", true, true, true]));
        assert_eq!(ran.text("deploy_stdout"), "shown\n");
        // The machine has a `uname` too.
        self.node.write_program("own/uname", "#!/bin/sh\necho own | cat");
        let on_path = job("path").with_input("path", self.node.at("own"));
        assert_eq!(self.result(on_path), json!(["own\n", true]));
        self.unrefused(job("background")).failed_with("cannot go on while a program runs");
    }

    fn imports_late(&self) {
        let on = |name: &str, path: &str| job(name).with_input("path", path);
        let wanted =
            json!(["€", "93fa967b", "xn--bcher-kva.example", "2026-05-02", "2.34.2", true]);
        assert_eq!(self.result(job("late")), wanted);
        assert_eq!(self.result(on("data", "templates/greeting.txt")), "Hello\n");
        self.unrefused(on("data", "private.key")).failed_with("in a package or in templates/");
        self.unrefused(on("import", "misspelt")).failed_with("No module named 'misspelt'");
        self.unrefused(on("zone", "Europe/Misspelt")).failed_with("ZoneInfoNotFoundError");
    }
}
