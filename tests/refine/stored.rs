//! What a release stored opens in every later one, and what a later one stores is refused.

use std::{fs, io::Read};

use gan_refine::{report::Report, train::Checkpoint};
use walkdir::WalkDir;

use crate::support::*;

const TRAIN: &str = "train PAIR --real real.npy --recipe gan --batch 8 --checks 1 --out training --steps 3";
const GATE: &str = "eval statistics.npz --gen g.onnx --seeds 0-19 --features d.onnx --baseline baseline.json";
const RUN: &str = "PAIR --field field.npz --seeds 0-3 --out";

/// Each file that is read again, and a command that reads it.
const READERS: [(&str, &str); 11] = [
    ("run/latents.npz", "PAIR --latents run/latents.npz --steps 0 --out new"),
    ("run/report.json", "PAIR --field field.npz --seeds 0-3 --out run"),
    ("unfinished/.unfinished.json", "PAIR --field field.npz --seeds 0-3 --out unfinished"),
    ("field.npz", "PAIR --field field.npz --out new"),
    ("reference.npz", "PAIR --real reference.npz --out new"),
    ("bad.txt", "PAIR --seeds bad.txt --out new"),
    ("step.onnx", "PAIR --grad-graph step.onnx --out new"),
    ("statistics.npz", GATE),
    ("baseline.json", GATE),
    ("training/checkpoint.npz", TRAIN),
    ("training/d.onnx", "--gen training/g.onnx --disc training/d.onnx --out new"),
];

fn first_release() -> Desk {
    let (desk, samples) = (Desk::with_pair(&fixture("exports/dcgan-opset11")), fixture("stored/0.1"));
    for file in WalkDir::new(&samples).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        desk.write(file.path().strip_prefix(&samples).unwrap().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    desk
}

#[test]
fn every_sample_opens() {
    for (_, line) in READERS {
        first_release().succeeds(line);
    }
}

#[test]
fn the_samples_still_mean_the_same() {
    let desk = first_release();
    let [fresh, stored] =
        [desk.refine("--field field.npz --seeds 0-3").z.into_dyn(), read_npz(&desk.path("run/latents.npz"), "z")];
    assert_close(&fresh.into_shape_with_order(stored.shape()).unwrap(), &stored, tolerance::PYTORCH, "latents");
    desk.succeeds(&format!("{RUN} unfinished"));
    assert_close(&read_npz(&desk.path("unfinished/latents.npz"), "z"), &stored, tolerance::PYTORCH, "resumed");
    assert_eq!(Report::load(&desk.path("run/report.json")).unwrap().plan.step_sizes, [0.1, 0.05]);

    let before = Checkpoint::open(&desk.path("training/checkpoint.npz")).unwrap();
    desk.succeeds(TRAIN);
    let after = Checkpoint::open(&desk.path("training/checkpoint.npz")).unwrap();
    assert_eq!((before.journal.steps, after.journal.steps, &after.log[0]), (2, 3, &before.log[0]));
}

/// Changes one digit, so that every length stays right.
fn with_version_nine(mut bytes: Vec<u8>) -> Vec<u8> {
    let markers: [&[u8]; 4] = [b"\"version\":", b"\"version\": ", b"refine-scan ", b"refine.gradient_graph\x12\x01"];
    let digit = |marker: &&[u8]| {
        bytes.windows(marker.len() + 1).position(|at| at.strip_suffix(b"1") == Some(marker)).map(|at| at + marker.len())
    };
    let digit = markers.iter().find_map(digit).unwrap();
    bytes[digit] = b'9';
    bytes
}

#[test]
fn a_newer_version_is_refused_and_left_alone() {
    for (name, line) in READERS {
        let desk = first_release();
        let newer = if name.ends_with(".npz") {
            let mut archive = zip::ZipArchive::new(fs::File::open(desk.path(name)).unwrap()).unwrap();
            let entry = |index| {
                let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
                entry.read_to_end(&mut bytes).unwrap();
                let name = entry.name().unwrap().to_string();
                (name.clone(), if name == "meta.npy" { with_version_nine(bytes) } else { bytes })
            };
            let count = gan_refine::data::Npz::open(&desk.path(name)).unwrap().names().len();
            zip_bytes(&(0..count).map(entry).collect::<Vec<_>>())
        } else {
            with_version_nine(desk.read(name))
        };
        desk.write(name, &newer);
        desk.fails(line, 2, "and this release reads up to 1. Upgrade refine");
        assert_eq!(desk.read(name), newer, "{name}");
    }
}
