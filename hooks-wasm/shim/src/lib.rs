//! Runs a native hook: the deployment on its stdin, the result as JSON on its stdout.

use heatshield_hook::process::{Command, Finished};
use heatshield_hook::{Context, Deployment, Outputs, Result, Value, json, serde_json};

heatshield_hook::hook!(apply);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let program = std::env::var("HEATSHIELD_NATIVE_HOOK")
        .context("the shim has no hook to run: use source = \"native\" in policy")?;
    let document = json::spaced(&deployment.document());
    interpret(&Command::new(program).stdin(document).capture()?)
}

fn interpret(finished: &Finished) -> Result<Outputs> {
    let stdout = finished.stdout_text();
    let body = match serde_json::from_str(&stdout) {
        Ok(Value::Object(body)) => body,
        _ if stdout.is_empty() && finished.code == 0 => serde_json::Map::new(),
        _ => {
            let streams = Outputs::new()
                .with("deploy_stdout", stdout)
                .with("deploy_stderr", finished.stderr_text());
            return streams.exit(finished.code);
        }
    };
    // The hook's own log is dropped: those of heat-agents print every input, passwords included.
    Ok(Outputs::new().with("deploy_signal_body", body))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(script: &str) -> Result<Outputs> {
        interpret(&Command::new("sh").args(["-c", script]).capture().unwrap())
    }

    #[test]
    fn json_is_the_result_whatever_the_status() {
        let outputs = after(r#"echo '{"a": 1}'; exit 9"#).unwrap();
        assert_eq!(outputs["deploy_signal_body"], serde_json::json!({"a": 1}));
        assert_eq!(after("true").unwrap()["deploy_signal_body"], serde_json::json!({}));
    }

    #[test]
    fn other_output_is_reported_with_the_status() {
        let failure = after("echo out; echo err >&2; exit 4").unwrap_err();
        assert_eq!(failure.status(), 4);
        assert_eq!(failure.outputs()["deploy_stdout"], "out\n");
        assert_eq!(failure.outputs()["deploy_stderr"], "err\n");
    }
}
