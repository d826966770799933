//! Kills, full disks, other runs and damaged caches lose nothing.

#![cfg(unix)]

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{fs::MetadataExt, process::ExitStatusExt},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use gan_refine::{data::RandomState, runtime::Library};
use walkdir::WalkDir;

use crate::{command::dcgan, support::*};

/// Long enough to be caught at work.
const SLOW: &str = "PAIR --method dgflow --steps 600 --seeds 0-47 --batch 1";
const CALIBRATED: &str = "PAIR --real real.npy --step-size 0.1 --pilot 32";

/// With a cache of the desk's own.
fn cached(desk: &Desk, line: &str) -> Command {
    let mut command = desk.process(line);
    command.env_remove("REFINE_NO_CACHE").env("REFINE_CACHE_DIR", desk.path("cache"));
    command.env("ORT_DYLIB_PATH", &Library::get().unwrap().path).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn log_of(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The files under a final name. A report's times differ from run to run.
fn results(desk: &Desk, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let content = |name: String| {
        let path = format!("{folder}/{name}");
        let bytes = match name.as_str() {
            "report.json" => {
                ["recipe", "distance", "score"].map(|key| desk.json(&path)[key].to_string()).concat().into()
            }
            "report.html" => {
                let page = String::from_utf8(desk.read(&path)).unwrap();
                page.lines().filter(|line| !line.contains("<th>Time")).collect::<String>().into()
            }
            _ => desk.read(&path),
        };
        (name, bytes)
    };
    let names = if desk.path(folder).exists() { desk.list(folder) } else { Vec::new() };
    names.into_iter().filter(|name| !name.starts_with('.')).map(content).collect()
}

#[track_caller]
fn assert_part_of(desk: &Desk, folder: &str, whole: &BTreeMap<String, Vec<u8>>) {
    for (name, bytes) in results(desk, folder) {
        assert!(whole.get(&name) == Some(&bytes), "{name} is not as in a run that was never stopped");
    }
}

#[track_caller]
fn assert_whole(desk: &Desk, folder: &str, whole: &BTreeMap<String, Vec<u8>>) {
    assert_eq!(desk.list(folder), Vec::from_iter(whole.keys().cloned()));
    assert_part_of(desk, folder, whole);
}

fn started(desk: &Desk, line: &str, awaited: &str) -> Child {
    let mut child = cached(desk, line).spawn().unwrap();
    while !desk.path(awaited).exists() {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it wrote {awaited}");
        sleep(Duration::from_millis(2));
    }
    child
}

#[test]
fn fifty_kills_at_random_moments_lose_nothing() {
    let (pictures, points) = (dcgan(), Desk::with_models(&perceptron(1, 3, 2), &perceptron(3, 2, 1)));
    let mut random = RandomState::new(1);
    for (desk, job, kills) in [
        (&pictures, format!("{CALIBRATED} --noise 0.1 --seeds 0-1499"), 30),
        (&pictures, "PAIR --real real.npy --method paper --group 8 --seeds 0-299 --overwrite".into(), 10),
        (&points, "PAIR --seeds 0-9999".into(), 10),
    ] {
        let run = |out: &str| cached(desk, &format!("{job} --out {out}")).spawn().unwrap();
        let start = Instant::now();
        log_of(run("whole"));
        let (mut length, whole, mut killed) = (start.elapsed(), results(desk, "whole"), 0);
        while killed < kills {
            ["cache", "out"].iter().for_each(|folder| drop(fs::remove_dir_all(desk.path(folder))));
            loop {
                let (mut child, start) = (run("out"), Instant::now());
                let moment = if killed < kills { length.mul_f64(random.uniform()) } else { Duration::MAX };
                while start.elapsed() < moment && child.try_wait().unwrap().is_none() {
                    sleep(Duration::from_millis(1));
                }
                child.kill().unwrap();
                if child.wait().unwrap().signal().is_none() {
                    // The first run may have shared the machine with more tests.
                    length = length.mul_f64(0.9);
                    break drop(log_of(child));
                }
                killed += 1;
                assert_part_of(desk, "out", &whole);
            }
            assert_whole(desk, "out", &whole);
        }
    }
}

#[test]
fn ctrl_c_says_how_to_go_on_and_no_finished_seed_is_refined_again() {
    let desk = dcgan();
    desk.succeeds(&format!("{SLOW} --out whole"));
    let child = started(&desk, &format!("{SLOW} --threads 1 --out out"), "out/seed0002.png");
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("Run the same command again"));
    assert!(!desk.path("out/report.json").exists());

    let identity = || desk.path("out/seed0000.png").metadata().unwrap().ino();
    let first = identity();
    desk.write("out/seed0001.png", "");
    desk.fails(&format!("{SLOW} --noise 0.2 --out out"), 2, "other models, real samples or settings");
    desk.succeeds(&format!("{SLOW} --threads 2 --out out"));
    assert_whole(&desk, "out", &results(&desk, "whole"));
    assert_eq!(identity(), first);
}

/// A limit on the size of files fails writes as a full disk does, and needs no mount.
#[test]
fn a_full_disk_leaves_whole_files_and_the_same_command_goes_on() {
    let (desk, job) = (dcgan(), format!("{CALIBRATED} --seeds 0-199"));
    desk.succeeds(&format!("{job} --out whole"));
    let whole = results(&desk, "whole");
    for blocks in [0, 1, 8, 16, 32] {
        let out = format!("out{blocks}");
        let line = format!("{job} --out {out}");
        assert_fails(&mut desk.limited(&format!("trap '' XFSZ; ulimit -f {blocks}"), &line), 3, "Make room");
        assert_part_of(&desk, &out, &whole);
        desk.succeeds(&line);
        assert_whole(&desk, &out, &whole);
    }
    assert_fails(&mut desk.limited("trap '' XFSZ; ulimit -f 2", "scan PAIR --out scan/bad.txt"), 3, "Make room");
    assert_eq!(desk.list("scan"), [""; 0]);
}

#[test]
fn a_folder_in_use_is_refused_even_with_overwrite() {
    let desk = dcgan();
    let mut first = started(&desk, &format!("{} --out out", SLOW.replace("0-47", "0-99999")), "out/seed0000.png");
    for other in ["PAIR --out out", "PAIR --out out --overwrite", "PAIR --out out --shard 1/2"] {
        desk.fails(other, 2, "another run is writing");
    }
    first.kill().and_then(|()| first.wait()).unwrap();
}

#[test]
fn runs_that_start_together_share_a_folder_and_a_cache() {
    let (desk, job) = (dcgan(), format!("{CALIBRATED} --seeds 0-199"));
    desk.succeeds(&format!("{job} --out whole"));
    let whole = results(&desk, "whole");
    let start = |options: &str| cached(&desk, &format!("{job} {options}")).spawn().unwrap();
    let shards = ["1/3", "2/3", "3/3"].map(|shard| start(&format!("--out shards --shard {shard}")));
    let twins = ["--out twins"; 3].map(start).map(|twin| twin.wait_with_output().unwrap().status.code());
    assert!(twins.contains(&Some(0)) && twins.iter().all(|status| matches!(status, Some(0 | 2))), "{twins:?}");
    assert_whole(&desk, "twins", &whole);
    drop(shards.map(log_of));
    let merged = results(&desk, "shards");
    assert!(whole.iter().filter(|(name, _)| name.ends_with(".png")).all(|(name, bytes)| merged[name] == *bytes));
    assert!(log_of(start("--out later")).contains("from the cache"));
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let (desk, job) = (dcgan(), format!("{CALIBRATED} --seeds 0-3"));
    let run = |line: &str| log_of(cached(&desk, &format!("{line} --overwrite")).spawn().unwrap());
    let both = || run(&format!("{job} --out out")) + &run("stats real.npy --features d.onnx --out s.npz");
    both();
    let (whole, statistics) = (results(&desk, "out"), desk.read("s.npz"));
    let damages: [fn(&mut Vec<u8>); 3] = [Vec::clear, |bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[230] ^= 1];
    for damage in damages {
        for file in WalkDir::new(desk.path("cache")).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let mut bytes = fs::read(file.path()).unwrap();
            damage(&mut bytes);
            fs::write(file.path(), bytes).unwrap();
        }
        assert_eq!(both().matches("from the cache").count(), 0);
        assert_whole(&desk, "out", &whole);
        assert_eq!(desk.read("s.npz"), statistics);
        assert_eq!(both().matches("from the cache").count(), 2);
    }
}

#[test]
fn a_changed_input_meets_neither_a_stale_entry_nor_a_finished_folder() {
    let desk = Desk::with_pair(&fixture("exports/dcgan-dynamo-opset23"));
    desk.succeeds("PAIR --steps 0 --seeds 100-159 --out real");
    let job = "PAIR --real real --step-size 0.1 --pilot 32 --seeds 0-3 --out out";
    let is_cached = || log_of(cached(&desk, &format!("{job} --overwrite")).spawn().unwrap()).contains("from the cache");
    assert_eq!([is_cached(), is_cached()], [false, true]);
    // Neither the size nor the time of a file shows the change.
    let change = |name: &str, bytes: Vec<u8>| {
        let time = desk.path(name).metadata().unwrap().modified().unwrap();
        desk.write(name, bytes);
        fs::File::open(desk.path(name)).unwrap().set_modified(time).unwrap();
        desk.fails(job, 2, "other models, real samples or settings");
        assert!(!is_cached(), "{name}");
    };
    for name in ["g.onnx.data", "d.onnx.data"] {
        let mut bytes = desk.read(name);
        bytes[0] ^= 1;
        change(name, bytes);
    }
    change("real/seed0100.png", desk.read("out/seed0000.png"));
    let mut model = gan_refine::onnx::Model::load(&desk.path("g.onnx")).unwrap();
    model.opsets.insert(String::new(), 22);
    change("g.onnx", model.to_bytes().unwrap());
}
