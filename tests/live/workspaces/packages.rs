//! What a lab's tenants do: install a package, make a user and serve a page.

use super::*;

/// As Debian's own scripts do, and as others' do that take systemd for granted.
const POSTINST: &str = "#!/bin/sh
set -e
update-rc.d greeter defaults
invoke-rc.d greeter start
systemctl daemon-reload
systemctl enable --now greeter.service
systemctl restart greeter.service
";

/// Serves the package `greeter`, whose program answers one request on port 80 with a file.
pub fn repository_in(node: &Node) -> Listener {
    let control = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: n <n@test>\n\
        Description: test\n";
    node.write("greeter/DEBIAN/control", control);
    node.write_program("greeter/DEBIAN/postinst", POSTINST);
    let unit = "[Service]\nExecStart=/usr/sbin/greeter\n[Install]\nWantedBy=multi-user.target\n";
    node.write("greeter/usr/lib/systemd/system/greeter.service", unit);
    let server = r#"#!/usr/bin/perl
        use IO::Socket::INET;
        my $client = (IO::Socket::INET->new(LocalPort => 80, Listen => 1) or die $!)->accept;
        1 while <$client> =~ /\S/;
        print $client "HTTP/1.0 200 OK\r\n\r\n", `cat /home/web/page`;"#;
    node.write_program("greeter/usr/sbin/greeter", server);
    let init = "#!/bin/sh\n### BEGIN INIT INFO\n# Provides: greeter\n# Default-Start: 2 3 4 5\n\
        # Default-Stop: 0 1 6\n### END INIT INFO\n[ $1 != start ] || su web -c /usr/sbin/greeter &\n";
    node.write_program("greeter/etc/init.d/greeter", init);
    let build =
        "mkdir served; dpkg-deb -b greeter served; cd served; dpkg-scanpackages . >Packages";
    Ran::of(node.program("sh").args(["-ec", build])).ok();
    Listener::serving(node.path("served"))
}

/// Lines that install `greeter` and make its user.
pub fn installing(repository: &Listener) -> String {
    format!(
        "rm -rf /etc/apt/sources.list.d /etc/apt/apt.conf.d/* /usr/sbin/policy-rc.d
        echo 'deb [trusted=yes] {} ./' >/etc/apt/sources.list
        apt-get -q update; apt-get -qy install greeter; useradd -m web",
        repository.url
    )
}

#[test]
fn tenants_install_a_package_make_a_user_and_serve_on_one_port() {
    let mut class = Class::new(Storage::Image, "");
    let repository = repository_in(&class.node);
    class.policy("parallel = 2", &format!("http = ['{}']", repository.url));
    // Packages look for this to learn whether systemd runs.
    class.mounts = "mount -t tmpfs none /run; mkdir -p /run/systemd/system".into();
    let install = installing(&repository);
    let serve = "systemctl enable --now greeter
        curl -sS --retry 8 --retry-connrefused --noproxy '*' http://127.0.0.1/
        systemctl is-enabled greeter";
    let steps = ["a", "b"].map(|tenant| {
        [work(tenant, &format!("{install}; echo {tenant} >/home/web/page")), work(tenant, serve)]
    });
    let applied = Ran::of(&mut class.taking("apply", &json!(steps.concat()))).applied();
    for (tenant, [install, serve]) in ["a", "b"].iter().zip(&steps) {
        let of = |step: &Value| applied.iter().find(|one| one.0["id"] == step["id"]).unwrap();
        of(install).complete();
        assert_eq!(of(serve).complete()["deploy_stdout"], format!("{tenant}\nenabled\n"));
    }
    assert!(!fs::read_to_string("/var/lib/dpkg/status").unwrap().contains("Package: greeter"));
    assert!(!fs::read_to_string("/etc/passwd").unwrap().contains("\nweb:"));
}

#[test]
fn systemctl_turns_to_init_scripts() {
    let class = Class::new(Storage::Image, "");
    let init = "#!/bin/sh\ncase $1 in start) touch /run/up;; stop) rm /run/up;;
        status) exec test -e /run/up;; reload) exit 5;; esac; echo $1";
    class.node.write_program("srv/init", init);
    class.node.write("srv/app.service", "[Service]\nExecStart=true\n[Install]\nWantedBy=a.target");
    let lines =
        "cp /srv/init /etc/init.d/app; cp /srv/app.service /etc/systemd/system/other.service
        for verb in try-restart is-active start is-active try-restart reload stop status; do
            systemctl $verb app || echo $?
        done
        systemctl stop other";
    let printed = class.printed("a", lines).replace('\n', " ");
    assert_eq!(printed, "inactive 3 start active restart 5 stop inactive 3 ");
    for verb in ["start", "enable --now"] {
        let refused = class.deploy("a", &format!("systemctl {verb} other"));
        refused.failed_with("no systemd runs in a workspace, and other.service has no script");
    }
}
