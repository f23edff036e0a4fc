//! Go's port to WASI makes up modes, the host name and a network, and never asks the host. So a
//! build sees Go's library with those functions renamed, and with `hook-sdk/go/_overlay` added,
//! which defines them anew. The installation itself is not changed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::toolchain::run;
use super::{Job, embedded};
use crate::files;

/// In each file of Go's, the functions whose names get `port` in front.
#[rustfmt::skip]
const RENAMED: &[(&str, &[&str])] = &[
    ("syscall/fs_wasip1.go", &[
        "Open", "Openat", "Close", "Mkdir", "Stat", "Lstat", "Fstat", "Chmod", "Fchmod", "Chown",
        "Fchown", "Lchown",
    ]),
    ("syscall/syscall_wasip1.go", &[
        "Sysctl", "Umask", "Getuid", "Geteuid", "Getgid", "Getegid",
        "(w WaitStatus) Exited", "(w WaitStatus) ExitStatus", "(w WaitStatus) Signaled",
        "(w WaitStatus) Signal",
    ]),
    ("internal/syscall/unix/at_wasip1.go", &["Fstatat", "Mkdirat", "Fchmodat", "Fchownat"]),
    ("os/stat_wasip1.go", &["fillFileStatFromSys"]),
    ("os/exec/exec.go", &["Command", "(c *Cmd) Run", "(c *Cmd) Start"]),
    ("net/net_fake.go", &["socket"]),
    ("net/lookup_unix.go", &["(r *Resolver) lookupHost", "(r *Resolver) lookupIP"]),
    ("net/http/roundtrip.go", &["(t *Transport) RoundTrip"]),
];

/// The same for a function that has moved between releases of Go.
const LOOK_PATH: (&str, [&str; 2]) = ("LookPath", ["os/exec/lookpath.go", "os/exec/lp_wasm.go"]);

/// Go takes /etc/app.conf for the file `.conf` in a granted /etc/app. A later Go may not need this.
const PREFIX_FAULT: (&str, &str) =
    ("stringslite.HasPrefix(path, p.name)", "isAtOrBelow(path, p.name)");

/// `go build` with the overlay.
pub fn build_command(job: &Job<'_>) -> Result<Command> {
    let (mut go, root) = toolchain(job)?;
    let (library, copies) = (root.join("src"), job.work_path("overlay"));
    let mut replaced = BTreeMap::new();
    let mut put = |file: &Path, text: &str| {
        replaced.insert(library.join(file), copies.join(file));
        embedded::write(&copies.join(file), text)
    };

    let (look_path, places) = LOOK_PATH;
    let place = places.into_iter().find(|file| library.join(file).exists()).unwrap_or(places[0]);
    for (file, functions) in RENAMED.iter().copied().chain([(place, &[look_path][..])]) {
        let original = library.join(file);
        let text = files::read_text(&original).and_then(|text| renamed(text, functions));
        let text = text.with_context(|| {
            format!(
                "cannot adapt {} to the sandbox; build with Go 1.25 or 1.26",
                original.display()
            )
        })?;
        put(Path::new(file), &text.replace(PREFIX_FAULT.0, PREFIX_FAULT.1))?;
    }
    embedded::under("go/_overlay").try_for_each(|(file, text)| put(file, text))?;

    let list = job.work_path("overlay.json");
    embedded::write(&list, &serde_json::to_string(&BTreeMap::from([("Replace", replaced)]))?)?;
    go.args(["build", "-overlay"]).arg(list);
    Ok(go)
}

/// The `go` that builds this project, and its GOROOT.
fn toolchain(job: &Job<'_>) -> Result<(Command, PathBuf)> {
    let said = run(job.tool("go").args(["env", "GOROOT", "GOMODCACHE"]).stdout(Stdio::piped()))?;
    let (root, modules) = said.trim_end().split_once('\n').unwrap_or((said.trim_end(), ""));
    if modules.is_empty() || !Path::new(root).starts_with(modules) {
        return Ok((job.tool("go"), root.into()));
    }
    // Go takes no overlay for a path in its module cache, where it keeps a toolchain that go.mod
    // made it download.
    let link = job.work_path("goroot");
    let _ = fs::remove_file(&link);
    symlink(root, &link).with_context(|| format!("failed to create {}", link.display()))?;
    let mut go = job.tool(link.join("bin/go"));
    go.env("GOROOT", &link).env("GOTOOLCHAIN", "local");
    Ok((go, link))
}

fn renamed(mut text: String, functions: &[&str]) -> Result<String> {
    for function in functions {
        let (receiver, name) = function.split_at(function.rfind(' ').map_or(0, |space| space + 1));
        let head = format!("\nfunc {function}(");
        ensure!(text.contains(&head), "it has no function {name}");
        text = text.replace(&head, &format!("\nfunc {receiver}port{name}("));
    }
    Ok(text)
}
