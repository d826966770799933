//! Times the stages of a job through the library, on the built-in pair: `cargo bench`.

use std::time::Instant;

use gan_refine::{
    Progress, Result,
    flow::{Method, Refiner, Settings, Starts},
    graph::Engine,
    job::demo,
    runtime::DeviceChoice,
};

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    work().map(|result| (result, start.elapsed().as_secs_f64()))
}

fn main() -> Result<()> {
    let (engine, opening) = timed(|| Engine::open(DeviceChoice::Auto, None))?;
    let ((pair, real, _), loading) = timed(demo::load)?;
    println!(
        "{} with {} threads: {opening:.3} s to load the runtime, {loading:.3} s to read the pair\n",
        engine.device,
        engine.threads()
    );
    println!("| Method | Seeds | Calibration (s) | Flow (s) | One step of 64 (ms) |\n|---|---|---|---|---|");
    let paper = Settings { method: Method::Paper, step_size: Some(0.1), steps: Some(5), ..Settings::default() };
    for (settings, real) in [(&Settings::default(), None), (&Settings::default(), Some(&real)), (&paper, Some(&real))] {
        for seeds in ["0", "0-63", "0-2047"] {
            let starts = Starts::from_seeds(seeds.parse()?);
            let count = starts.count();
            let (refiner, calibration) =
                timed(|| Refiner::new(&pair, real, settings, &engine, count, Progress::Hidden))?;
            let (_, flow) = timed(|| refiner.refine(&starts))?;
            let (method, steps) = (&refiner.plan().method, refiner.plan().step_sizes.len());
            let pass = if count < 64 { String::new() } else { format!("{:.1}", 64e3 * flow / (count * steps) as f64) };
            println!("| {method} | {count} | {calibration:.2} | {flow:.2} | {pass} |");
        }
    }
    Ok(())
}
