//! A test hook. Its config is a list of steps, each a verb and its arguments.
//! What the last step yields is the output `result`.

#[cfg(target_family = "wasm")]
mod http;

use std::fs::{self, File};
use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use heatshield_hook::process::Command;
use heatshield_hook::{Deployment, Outputs, Result, Value, bail, files, services};

heatshield_hook::hook!(apply, prune);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let mut result = Value::Null;
    for words in deployment.config::<Vec<Vec<String>>>()? {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        result = step(deployment, &words)?;
    }
    Ok(Outputs::new().with("result", result))
}

fn prune(config_dir: &Path, current: &[Deployment]) -> Result<()> {
    let ids: Vec<&str> = current.iter().map(|kept| kept.id.as_str()).collect();
    let keys: Vec<&str> = current.iter().map(|kept| kept.key.as_str()).collect();
    fs::write(config_dir.join("kept-keys"), keys.join(" "))?;
    Ok(fs::write(config_dir.join("kept"), ids.join(" "))?)
}

fn step(deployment: &Deployment, words: &[&str]) -> Result<Value> {
    let given = |word| Some(word).filter(|word: &&str| !word.is_empty());
    match *words {
        ["temporary", text] => {
            let file = files::temp_dir().join("file");
            File::create_new(&file)?;
            files::write(&file, text, 0o600)?;
            return Ok(file.display().to_string().into());
        }
        ["show-temporary"] => {
            return Ok(Command::new("cat").arg(files::temp_dir().join("file")).run()?.into());
        }
        ["size", path] => return Ok(fs::read(path)?.len().into()),
        ["key"] => return Ok(deployment.key.clone().into()),
        ["host-name"] => return Ok(heatshield_hook::host_name()?.into()),
        ["read", path] => return Ok(fs::read_to_string(path)?.into()),
        ["list", path] => return Ok(fs::read_dir(path)?.count().into()),
        ["inputs"] => return Ok(deployment.inputs.clone().into()),
        ["document"] => return Ok(deployment.document()),
        ["env"] => return Ok(Value::from_iter(std::env::vars())),
        ["run", program, ref args @ ..] => {
            return Ok(Command::new(program).args(args).run()?.into());
        }
        ["run-briefly", program, ref args @ ..] => {
            let limit = Duration::from_millis(200);
            return Ok(Command::new(program).args(args).timeout(limit).run()?.into());
        }
        #[cfg(target_family = "wasm")]
        ["http", url, ref body @ ..] => return Ok(http::send(url, body.first().copied())?.into()),
        ["is-active", unit] => return Ok(services::is_active(unit)?.into()),
        ["restart", unit] => services::control(services::Action::Restart, unit)?,
        ["write", path, text] => fs::write(path, text)?,
        ["write-private", path, text] => files::write(path, text, 0o600)?,
        ["write-owned", path, mode, user, group] => {
            let mode = u32::from_str_radix(mode, 8)?;
            files::write_owned(path, "owned", mode, given(user), given(group))?;
        }
        ["write-often", path, text, times] => {
            (0..times.parse()?).try_for_each(|_: u32| files::write(path, text, 0o644))?;
        }
        ["write-mebibytes", path, size] => {
            files::write(path, vec![0; size.parse::<usize>()? << 20], 0o644)?;
        }
        ["chown", path, user, group] => files::set_owner(path, given(user), given(group))?,
        ["replace-link", target, path] => files::symlink(target, path)?,
        ["truncate", path] => drop(File::options().write(true).truncate(true).open(path)?),
        ["mkdir", path] => fs::create_dir(path)?,
        ["remove", path] => fs::remove_file(path)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["link", from, to] => fs::hard_link(from, to)?,
        #[allow(deprecated)] // The only stable way to make a symlink under WASI.
        ["symlink", target, path] => fs::soft_link(target, path)?,
        ["chmod", path, mode] => files::set_mode(path, u32::from_str_radix(mode, 8)?)?,
        ["connect", address] => drop(std::net::TcpStream::connect(address)?),
        ["print", text] => print!("{text}"),
        ["fail", message] => bail!("{message}"),
        ["panic"] => panic!("as asked"),
        ["sleep", seconds] => std::thread::sleep(Duration::from_secs(seconds.parse()?)),
        ["sparse", path] => File::create(path)?.set_len(1 << 40)?,
        ["forever", what] => (0..).try_for_each(|round| exhaust(what, round))?,
        _ => bail!("unknown step {words:?}"),
    }
    Ok(Value::Null)
}

fn exhaust(what: &str, round: u64) -> Result<()> {
    match what {
        "memory" => std::mem::forget(black_box(vec![1_u8; 1 << 20])),
        "handles" => std::mem::forget(File::open(".")?),
        "files" => fs::write(round.to_string(), "")?,
        "disk" => fs::write(round.to_string(), vec![1; 1 << 18])?,
        "temporary" => fs::write(files::temp_dir().join(round.to_string()), vec![1; 1 << 18])?,
        "output" => println!("{}", "x".repeat(4000)),
        _ => _ = black_box(round),
    }
    Ok(())
}
