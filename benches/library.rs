//! Times a job through the library, and prints one line of JSON. `benches/speed.py` sets it beside PyTorch.
//!
//! `cargo bench --bench library -- --help` lists the options. With none, it times the built-in pair.

use std::{path::PathBuf, time::Instant};

use clap::Parser;
use gan_refine::{
    Progress, Result,
    flow::{Method, Real, Refiner, Settings, Starts},
    gan::{Hints, Pair},
    graph::Engine,
    job::demo,
    runtime::{DeviceChoice, Precision},
};
use serde_json::json;

#[derive(Parser)]
struct Args {
    /// A folder with g.onnx and d.onnx
    #[arg(long)]
    pair: Option<PathBuf>,
    #[arg(long)]
    real: Option<PathBuf>,
    #[arg(long, default_value_t = 1024)]
    seeds: usize,
    /// Time bare passes to the score and back, in each of these precisions, in place of the default method
    #[arg(long, value_delimiter = ',')]
    passes: Vec<Precision>,
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

const STEPS: usize = 4;

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    work().map(|result| (result, start.elapsed().as_secs_f64()))
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (engine, runtime) = timed(|| Engine::open(args.device, None))?;
    let ((pair, real), loading) = timed(|| match &args.pair {
        Some(folder) => Ok((
            Pair::load(&folder.join("g.onnx"), &folder.join("d.onnx"), &Hints::default())?,
            args.real.as_deref().map(Real::open).transpose()?,
        )),
        None => demo::load().map(|(pair, real, _)| (pair, Some(real))),
    })?;
    let starts = Starts::from_seeds(format!("1-{}", args.seeds).parse()?);
    let prepare = |settings| Refiner::new(&pair, real.as_ref(), settings, &engine, args.seeds, Progress::Hidden);
    let mut seconds = json!({ "runtime": runtime, "loading": loading });

    let plain = Settings::default();
    if args.passes.is_empty() {
        let (refiner, calibration) = timed(|| prepare(&plain))?;
        seconds["calibration"] = json!(calibration);
        seconds["flow"] = json!(timed(|| refiner.refine(&starts))?.1);
    }
    let climb = Settings {
        method: Method::Dgflow,
        steps: Some(STEPS),
        step_size: Some(1e-3),
        noise: Some(0.0),
        ..plain.clone()
    };
    let climbs: Vec<_> = args.passes.iter().map(|&each| Settings { precision: Some(each), ..climb.clone() }).collect();
    for (settings, precision) in climbs.iter().zip(&args.passes) {
        let refiner = prepare(settings)?;
        refiner.refine(&starts)?;
        let pass = timed(|| refiner.refine(&starts))?.1 / (STEPS * args.seeds) as f64;
        seconds[format!("{precision:?}").to_lowercase()] = json!(pass);
    }
    println!("{seconds}");
    Ok(())
}
