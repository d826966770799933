//! Finding, fetching and refusing the runtime and its devices.

use std::{fs, path::PathBuf, thread};

use gan_refine::runtime::{Device, Library};

use crate::{command::dcgan, support::*};

/// A command that sees an empty cache and no explicit library.
fn fresh(desk: &Desk, line: &str) -> assert_cmd::Command {
    let mut command = desk.command(line);
    command.env("REFINE_CACHE_DIR", desk.path("cache")).env_remove("ORT_DYLIB_PATH").env_remove("REFINE_OFFLINE");
    command
}

fn library() -> PathBuf {
    Library::get().unwrap().path.clone()
}

#[test]
fn an_explicit_library_comes_first_and_is_never_replaced() {
    let desk = dcgan();
    let shown = fresh(&desk, "runtime").env("ORT_DYLIB_PATH", library()).assert().success().get_output().stdout.clone();
    assert!(String::from_utf8(shown).unwrap().contains("from ORT_DYLIB_PATH"));
    for wrong in ["gone.so", "g.onnx"] {
        assert_fails(fresh(&desk, "PAIR --out out").env("ORT_DYLIB_PATH", desk.path(wrong)), 3, wrong);
    }
    assert!(!desk.path("cache").exists());
}

#[test]
fn fetching_can_be_switched_off() {
    assert_fails(fresh(&dcgan(), "PAIR --out out").env("REFINE_OFFLINE", "1"), 3, "refine runtime install cpu");
}

/// A `python3` on the path that runs this script in place of pip.
#[cfg(unix)]
fn with_pip(desk: &Desk, script: &str) -> assert_cmd::Command {
    use std::os::unix::fs::PermissionsExt;
    desk.write("bin/python3", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(desk.path("bin/python3"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = fresh(desk, "runtime install");
    command.env("PATH", desk.path("bin"));
    command
}

#[cfg(unix)]
#[test]
fn a_wheel_with_another_checksum_is_not_installed() {
    let desk = Desk::new();
    let deliver =
        r#"while [ "$1" != --platform ]; do shift; done; echo other > onnxruntime-VERSION-cp312-cp312-$2.whl"#;
    assert_fails(&mut with_pip(&desk, &deliver.replace("VERSION", gan_refine::runtime::PINNED_VERSION)), 3, "checksum");
    assert_fails(&mut with_pip(&desk, "echo No module named pip >&2; exit 1"), 3, "No module named pip");
    assert_eq!(desk.list("cache/runtime"), ["install.lock"]);
}

#[test]
#[ignore = "downloads the runtime"]
fn two_first_runs_at_once_fetch_it_once_and_a_damaged_copy_again() {
    let desk = dcgan();
    let logs = thread::scope(|scope| {
        let start = |out| {
            let mut command = fresh(&desk, &format!("PAIR --out {out}"));
            scope.spawn(move || String::from_utf8(command.assert().success().get_output().stderr.clone()).unwrap())
        };
        [start("a"), start("b")].map(|run| run.join().unwrap())
    });
    assert_eq!(logs.concat().matches("fetching").count(), 1, "{logs:?}");
    assert_eq!(desk.read("a/seed0000.png"), desk.read("b/seed0000.png"));

    let library = glob::glob(desk.path("cache/runtime/*/*onnxruntime.*").to_str().unwrap()).unwrap().flatten().last();
    fs::File::options().write(true).open(library.unwrap()).unwrap().set_len(1 << 20).unwrap();
    fresh(&desk, "PAIR --out c").assert().success();
}

#[test]
fn a_device_is_used_or_refused_but_never_swapped() {
    let desk = dcgan();
    for device in [Device::Cuda, Device::Tensorrt] {
        let line = format!("PAIR --out {device} --device {device}");
        if device.obstacle(Library::get().unwrap()).is_some() {
            desk.fails(&line, 3, &format!("cannot use {device}"));
        } else {
            desk.succeeds(&line);
            assert_eq!(desk.json(&format!("{device}/report.json"))["device"], device.to_string());
        }
    }
    let log = desk.command("PAIR --out auto").assert().success().get_output().stderr.clone();
    let chosen = format!("device: {}", desk.json("auto/report.json")["device"].as_str().unwrap());
    assert!(String::from_utf8(log).unwrap().contains(&chosen));
}
