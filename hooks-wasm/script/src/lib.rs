//! The group `script`: runs the config, with each input as an environment variable.

use heatshield_hook::process::Command;
use heatshield_hook::tool::{self, OutputFiles};
use heatshield_hook::{Deployment, Outputs, Result, files, json};

heatshield_hook::hook!(apply);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let outputs = OutputFiles::prepare(deployment)?;
    let path = deployment.config_dir.join(&deployment.id);
    let script = runnable(deployment.config_text()?);
    files::write(&path, &script, 0o700)?;

    let mut command = Command::new(&path);
    if !script.starts_with("#!") {
        command = Command::new("/bin/sh");
        command.arg(&path);
    }
    for (name, value) in &deployment.inputs {
        command.env(name, json::text(value));
    }
    let status = command.env("heat_outputs_path", outputs.prefix()).run()?;
    outputs.read()?.exit(status)
}

/// Undoes what editors do to a script that would keep the kernel from finding its interpreter.
fn runnable(config: &str) -> String {
    let config = tool::without_bom(config);
    let script = Some(config.trim_start()).filter(|rest| rest.starts_with("#!"));
    let script = script.unwrap_or(config);
    // Only a file saved with CRLF is converted. Elsewhere a CR is the author's data.
    match script.split_once('\n') {
        Some((first, _)) if first.ends_with('\r') => script.replace("\r\n", "\n"),
        _ => script.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use heatshield_hook::serde_json::json;

    use super::*;

    #[test]
    fn inputs_reach_the_script_and_outputs_come_back() {
        let deployment = Deployment::for_test()
            .with_config(r#"printf '%s|%s' "$list" "$none" > "$heat_outputs_path.out"; exit 3"#)
            .with_input("list", json!([1, true]))
            .with_input("none", json!(null))
            .with_output("out")
            .with_output("unwritten");
        let failure = apply(&deployment).unwrap_err();
        assert_eq!(failure.status(), 3);
        assert_eq!(*failure.outputs(), Outputs::new().with("out", "[1, true]|"));
    }

    #[test]
    fn a_script_saved_on_windows_runs_like_a_clean_one() {
        assert_eq!(runnable("\u{feff}\r\n #!/bin/sh\r\nls\r\n"), "#!/bin/sh\nls\n");
        assert_eq!(runnable("#!/bin/sh\nprintf 'a\r\n'"), "#!/bin/sh\nprintf 'a\r\n'");
    }
}
