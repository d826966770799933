//! Batches that fit the memory.

use gan_refine::{
    Error,
    graph::{Builder, Engine},
    runtime::{DeviceChoice, Precision},
};

use crate::support::*;

/// Each row passes through values of 4 MB.
fn bulky() -> Desk {
    let nodes = vec![
        node("Unsqueeze", "y axes", "column"),
        node("Mul", "column wide", "spread"),
        node("Tanh", "spread", "bent"),
        node("ReduceMean", "bent", "out").with("axes", vec![2]).with("keepdims", 0),
    ];
    let mut g = followed_by(perceptron(1, 3, 2), nodes, &[0, 2]);
    g.weights.extend([("axes".into(), vec![2i64].into()), ("wide".into(), random(2, &[1 << 19]).abs().into())]);
    Desk::with_models(&g, &perceptron(3, 2, 1))
}

const JOB: &str = "--seeds 0-255 --batch 256 --threads 1 --method dgflow --steps 1 --step-size 0.1";

#[test]
fn a_batch_that_does_not_fit_is_made_smaller() {
    let desk = bulky();
    desk.refine(&format!("{JOB} --memory 1"));
    assert!((8..=64).contains(&desk.json("out/report.json")["batch"].as_u64().unwrap()));
}

#[test]
#[cfg(target_os = "linux")]
fn running_out_of_memory_ends_in_the_same_result() {
    let desk = bulky();
    let expected = desk.refine(&JOB.replace("256", "4"));
    let line = format!("ulimit -v 1500000; exec \"$0\" --gen g.onnx --disc d.onnx --out tight --memory 100 {JOB}");
    let mut command = assert_cmd::Command::new("sh");
    command.args(["-c", &line, env!("CARGO_BIN_EXE_refine")]).current_dir(desk.path(""));
    let log = command.assert().success().get_output().stderr.clone();
    assert!(String::from_utf8_lossy(&log).contains("trying again"));
    assert_close(&read_npz(&desk.path("tight/latents.npz"), "z"), &expected.z.into_dyn(), tolerance::ROUNDING, "z");
}

#[test]
fn retries_end_when_the_work_cannot_shrink() {
    let (engine, mut sizes) = (Engine::open(DeviceChoice::Cpu, Some(1)).unwrap(), Vec::new());
    let outcome = engine.memory.retrying(|| {
        let (builder, rows) = (Builder::new(), engine.memory.room_for(4000).min(8));
        engine.compile(&builder.finish([("y", builder.input("x", &[rows, 1000]).exp())]), 1, Precision::Exact)?;
        sizes.push(rows);
        Err::<(), _>(Error::OutOfMemory("always".into()))
    });
    assert!(matches!(outcome, Err(Error::OutOfMemory(_))));
    assert_eq!(sizes, [8, 4, 2, 1, 1]);
}
