use anyhow::{Context, Result};

use crate::catalog::{Hook, builtin};
use crate::deploy::{Observer, Runner, Setup};
use crate::model::Group;
use crate::paths::Paths;
use crate::policy::TableName;
use crate::say;

/// Fetch and compile hooks now, so that no deployment has to
///
/// The code suits every CPU of this architecture, so this belongs in an image's build.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield hook precompile script")]
pub struct Args {
    /// Only these groups, or patterns as policy spells them [default: all]
    groups: Vec<TableName>,
}

struct Compiled(bool);

impl Observer for Compiled {
    fn compiling(&mut self, _: &str) {
        self.0 = true;
    }
}

pub fn run(paths: &Paths, Args { mut groups }: Args) -> Result<()> {
    let setup = Setup::load(paths)?;
    let mut runner = Runner::new(&setup);
    let compile = |runner: &Runner<'_>, name: &str, hook: &Hook| -> Result<()> {
        let mut compiled = Compiled(false);
        runner.compile(hook, &mut compiled)?;
        say!("{name}: {}", if compiled.0 { "compiled" } else { "already compiled" });
        Ok(())
    };
    if groups.is_empty() {
        // For native hooks that are installed later.
        compile(&runner, builtin::SHIM, &Hook::builtin_as_asked(builtin::SHIM, paths)?)?;
        let has_hook = |group: &Group| !group.is_wasm() && !Group::merged().contains(group);
        groups.extend(runner.catalog.names()?.into_iter().filter(|name| has_hook(name.example())));
    }
    groups.retain(|name| {
        let is_disabled = name.pattern().is_none() && setup.policy.is_disabled(name.example());
        if is_disabled {
            say!("{name}: disabled");
        }
        !is_disabled
    });
    // One bad hook must not leave the others uncompiled.
    let mut first_failure = Ok(());
    for group in groups {
        let done = runner.catalog.hook_named(&group).and_then(|hook| match hook {
            Some(hook) => compile(&runner, &group.to_string(), &hook),
            None => {
                say!("{group}: each group has its own hook or keys; name the groups to compile");
                Ok(())
            }
        });
        first_failure =
            first_failure.and(done.with_context(|| format!("failed to precompile {group}")));
    }
    first_failure
}
