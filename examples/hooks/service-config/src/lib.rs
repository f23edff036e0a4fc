//! Renders a Redis server's settings from inputs. The template chooses values, never directives,
//! so the operator can grant this hook one directory where a script would have needed root.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use heatshield_hook::{Deployment, Outputs, Result, files, tool};
use serde::Deserialize;

heatshield_hook::hook!(apply);

#[derive(Deserialize)]
struct Settings {
    port: Option<u16>,
    bind: Vec<IpAddr>,
    password: Option<String>,
}

fn apply(deployment: &Deployment) -> Result<Outputs> {
    configure(deployment, &tool::location("HEAT_REDIS_DIR")?.join("heat.conf"))
}

fn configure(deployment: &Deployment, file: &Path) -> Result<Outputs> {
    if deployment.action == "DELETE" {
        if file.exists() {
            fs::remove_file(file)?;
        }
        return Ok(Outputs::new());
    }
    let text = render(&deployment.inputs()?)?;
    let changed = fs::read_to_string(file).ok().as_ref() != Some(&text);
    if changed {
        // The file keeps its owner and group. For a new one, make the directory setgid to Redis's.
        files::write(file, text, 0o640)?;
    }
    Ok(Outputs::new().with("changed", changed))
}

fn render(settings: &Settings) -> Result<String> {
    if settings.bind.is_empty() {
        heatshield_hook::bail!("the input `bind` must list at least one address");
    }
    let addresses: Vec<String> = settings.bind.iter().map(IpAddr::to_string).collect();
    let port = settings.port.unwrap_or(6379);
    let mut text = format!("port {port}\nbind {}\n", addresses.join(" "));
    if let Some(password) = &settings.password {
        // Spelt byte by byte, so that no password can end the line and start a directive.
        let escaped: String = password.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        text += &format!("requirepass \"{escaped}\"\n");
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_only_on_a_change_and_removes_on_delete() {
        let deployment = Deployment::for_test()
            .with_input("bind", "127.0.0.1,::1")
            .with_input("password", "a\n");
        let file = deployment.config_dir.join("heat.conf");
        assert_eq!(configure(&deployment, &file).unwrap()["changed"], true);
        assert_eq!(configure(&deployment, &file).unwrap()["changed"], false);
        let text = fs::read_to_string(&file).unwrap();
        assert_eq!(text, "port 6379\nbind 127.0.0.1 ::1\nrequirepass \"\\x61\\x0a\"\n");

        let deployment = deployment.with_action("DELETE");
        configure(&deployment, &file).unwrap();
        assert!(!file.exists());
    }
}
