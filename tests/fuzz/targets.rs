//! Gives one input to the parsers that `FUZZ_TARGET` names. Any error is fine, and a panic is a finding.
//!
//! `tests/fuzz/run` builds this for libFuzzer. Otherwise it replays the files that its arguments name.

#![cfg_attr(fuzzing, no_main)]
#![allow(clippy::unwrap_used)]

use std::{
    env, fs,
    io::{Cursor, Write},
    path::PathBuf,
    sync::LazyLock,
};

use gan_refine::{
    Result,
    autodiff::gradient,
    data::{Npz, SampleSet, Seeds},
    flow::{Field, Real, Starts},
    gan::{Generator, Hints},
    graph::Builder,
    metrics::{Baseline, Judge, Statistics, Tolerance},
    onnx::Model,
    report::Report,
    rewrite,
    runtime::{Device, Precision},
    train::{Checkpoint, Choices},
};

/// Between the names and the arrays of an archive. A real zip's checksums would stop nearly every mutation.
const SEPARATOR: &str = "\n=====\n";

static TARGET: LazyLock<String> = LazyLock::new(|| env::var("FUZZ_TARGET").unwrap());

fn saved(name: &str, bytes: &[u8]) -> PathBuf {
    let path = env::temp_dir().join(format!("refine-fuzz-{}-{name}", std::process::id()));
    fs::write(&path, bytes).unwrap();
    path
}

fn seeds(bytes: &[u8]) -> Result<()> {
    let seeds = Seeds::load(&saved("seeds.txt", bytes))?;
    assert_eq!(seeds.to_string().parse::<Seeds>().unwrap().to_set(), seeds.to_set());
    assert_eq!(seeds.at(0..seeds.count()).unwrap(), seeds);
    Ok(())
}

fn model(bytes: &[u8]) -> Result<()> {
    let model = Model::load(&saved("g.onnx", bytes))?;
    model.computing(model.outputs.iter().map(|port| &port.name)).fingerprint();
    model.to_bytes_as_declared().map(drop)
}

/// All that is done with a model before it first runs for a seed.
fn generator(bytes: &[u8]) -> Result<()> {
    let generator = Generator::new(&Model::from_bytes(bytes.to_vec())?, &Hints::default())?;
    let builder = Builder::new();
    let z = builder.input("z", &[2, generator.latent_size()]);
    let slope = gradient(generator.apply(z)?, z)?;
    rewrite::for_device(&builder.finish([("slope", slope)]), Device::Cpu, Precision::Exact).map(drop)
}

fn archived(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let mut parts = Vec::new();
    while let Some(end) = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR.as_bytes()) {
        parts.push(&bytes[..end]);
        bytes = &bytes[end + SEPARATOR.len()..];
    }
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for [name, content] in Some(parts.as_chunks().0).filter(|entries| !entries.is_empty())? {
        writer.start_file(String::from_utf8_lossy(name), options).ok()?;
        writer.write_all(content).ok()?;
    }
    Some(writer.finish().ok()?.into_inner())
}

fn stored(bytes: &[u8]) -> Result<()> {
    static GENERATOR: LazyLock<Generator> = LazyLock::new(|| {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/exports/dcgan-opset11/g.onnx");
        Generator::load(path.as_ref(), &Hints::default()).unwrap()
    });
    let samples = |set: SampleSet| {
        let last = set.count() - 1;
        drop((set.labels(), set.digests(), set.values(last), set.picture(last, None)));
    };
    if let Some(archive) = archived(bytes).or(bytes.starts_with(b"PK").then(|| bytes.into())) {
        let path = saved("file.npz", &archive);
        drop((
            Field::open(&path),
            Checkpoint::open(&path),
            Real::open(&path),
            Starts::from_file(&path, None, &GENERATOR),
        ));
        drop([path.clone(), saved("file.zip", &archive)].map(|path| SampleSet::open(&path).map(samples)));
        let statistics = Statistics::read(&mut Npz::open(&path)?)?;
        return statistics.iter().try_for_each(|statistics| Judge::new(statistics)?.score(statistics).map(drop));
    }
    let path = saved("file.npy", bytes);
    drop((SampleSet::open(&path).map(samples), Report::load(&path), Choices::load(&path)));
    let baseline = Baseline::load(&path)?;
    baseline.compare(&baseline.results, Tolerance::Noise).map(drop)
}

fn try_out(bytes: &[u8]) -> Result<()> {
    match TARGET.as_str() {
        "seeds" => seeds(bytes),
        "model" => model(bytes),
        "generator" => generator(bytes),
        "stored" => stored(bytes),
        other => panic!("there is no target {other}"),
    }
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(try_out(bytes)));

#[cfg(not(fuzzing))]
fn main() {
    for path in env::args().skip(1) {
        println!("{path}: {:?}", try_out(&fs::read(&path).unwrap()));
    }
}
