//! clang makes a core module for WASI preview 1, which becomes a component as Go's does.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};

use super::go::componentize;
use super::toolchain::run;
use super::{Job, Language, SDK_DIR};
use crate::files;

pub const C: Language = Language {
    name: "c",
    sdk: "c",
    marker: "hook.c",
    sdk_dir: SDK_DIR,
    ignored: "",
    test_command: "make test",
    link_sdk: |_| Ok(()),
    build,
};

const INSTALL: &str =
    "on Debian or Ubuntu, run: apt install clang lld wasi-libc libclang-rt-dev-wasm32";
/// The author's flags, one to a line. Editors read this file too.
const FLAGS: &str = "compile_flags.txt";

/// With inlining, a trap would name a function's caller. Address 0 is valid in WebAssembly, so a
/// null pointer traps only if it is checked for.
const COMPILE: [&str; 5] = ["-c", "-O2", "-fno-inline", "-fsanitize=null", "-fsanitize-trap=null"];
/// A stack that lies first overflows into a trap, and not into the hook's data.
const LINK: [&str; 2] =
    ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=1048576,--strip-debug"];
/// The C library ignores the modes that these are given. The SDK's `wasm/modes.c` has their stand-ins.
const WRAPPED: [&str; 7] = ["open", "openat", "creat", "mkdir", "mkdirat", "chmod", "fchmod"];

fn build(job: &Job<'_>) -> Result<Vec<u8>> {
    job.require("clang", INSTALL)?;
    let target = target(job)?;
    let (libraries, flags): (Vec<_>, Vec<_>) =
        own_flags(job)?.into_iter().partition(|flag| is_for_the_linker(flag));

    (job.step)("building with clang");
    let objects = tempfile::tempdir_in(job.work_path(""))?;
    // The link is a step of its own, since with -O clang would have wasm-opt drop the names.
    let mut link = job.tool("clang");
    for (index, source) in sources(job)?.iter().enumerate() {
        let object = objects.path().join(format!("{index}.o"));
        let mut compile = job.tool("clang");
        compile.arg(&target).args(COMPILE).args(["-I", SDK_DIR]);
        compile.args((job.world == "pruning-hook").then_some("-DHEATSHIELD_PRUNE"));
        if !source.starts_with(Path::new(".").join(SDK_DIR)) {
            compile.args(&flags);
        }
        run(compile.arg(source).arg("-o").arg(&object))?;
        link.arg(object);
    }
    link.args(WRAPPED.map(|function| format!("-Wl,--wrap={function}")));
    let module = job.produce(link.arg(&target).args(LINK).args(libraries)).with_context(|| {
        format!(
            "failed to link. A hook defines hook_apply, and hook_prune if its manifest says \
             prune = true. If the linker or its libraries are missing: {INSTALL}"
        )
    })?;
    componentize(module, job.world).context("failed to make a component")
}

/// The flag for the target whose C library is installed. Older ones know only the second name.
fn target(job: &Job<'_>) -> Result<String> {
    for name in ["wasm32-wasip1", "wasm32-wasi"] {
        let flag = format!("--target={name}");
        let ask = [&flag, "-print-file-name=crt1-reactor.o"];
        let found = run(job.tool("clang").args(ask).stdout(Stdio::piped()).stderr(Stdio::null()));
        if found.is_ok_and(|path| Path::new(path.trim()).is_absolute()) {
            return Ok(flag);
        }
    }
    bail!("clang has no C library for WASI; {INSTALL}")
}

fn own_flags(job: &Job<'_>) -> Result<Vec<String>> {
    let file = job.dir.join(FLAGS);
    let text = if file.exists() { files::read_text(&file)? } else { String::new() };
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect())
}

fn is_for_the_linker(flag: &str) -> bool {
    ["-l", "-L", "-Wl,"].iter().any(|start| flag.starts_with(start))
}

/// All but tests. They start with `./`, so that none reads as a flag.
fn sources(job: &Job<'_>) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for dir in ["", "src", &format!("{SDK_DIR}/src"), &format!("{SDK_DIR}/wasm")] {
        for file in files::list(&job.dir.join(dir))? {
            let name = file.file_name().unwrap_or_default();
            let text = name.to_string_lossy();
            if text.ends_with(".c") && !text.ends_with("_test.c") && !text.starts_with('.') {
                sources.push(Path::new(".").join(dir).join(name));
            }
        }
    }
    Ok(sources)
}
