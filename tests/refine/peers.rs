//! The published refiners, against their rules written out plainly.

use ndarray::{Array1, Array2, Axis};

use crate::{command::assert_same, support::*};

/// The score is `z . (2, -1, 0.5)`.
fn linear() -> (Desk, Array1<f32>) {
    let slope = ndarray::array![2.0f32, -1.0, 0.5];
    let layer = |weight: Array2<f32>| {
        let output = port("y", &[0, weight.ncols()]);
        model(vec![port("x", &[0, 3])], vec![node("MatMul", "x w", "y")], vec![("w", weight.into())], output)
    };
    (Desk::with_models(&layer(Array2::eye(3)), &layer(slope.clone().insert_axis(Axis(1)))), slope)
}

#[test]
fn dgflow_climbs_the_score_with_each_divergences_weight() {
    let (desk, slope) = linear();
    let sigmoid = |d: f32| 1.0 / (1.0 + (-d).exp());
    let weights: [(&str, &dyn Fn(f32) -> f32); 3] = [("kl", &|_| 1.0), ("js", &sigmoid), ("logd", &|d| sigmoid(-d))];
    for (divergence, weight) in weights {
        let Latents { z0, z } =
            desk.refine(&format!("--method dgflow --divergence {divergence} --steps 2 --step-size 0.2 --noise 0"));
        let step = |z: Array2<f32>| &z + z.dot(&slope).mapv(weight).insert_axis(Axis(1)) * &slope * 0.2;
        assert_same(&z, &step(step(z0)), divergence);
    }
    let Latents { z0, z } = desk.refine("--method dgflow --steps 1 --seeds 0-1999");
    assert!(((z - z0 - &slope * 0.1).std(0.0) / (0.02f32 * 0.1).sqrt() - 1.0).abs() < 0.03);
}

#[test]
fn dot_climbs_only_as_far_as_the_score_pays_for_the_distance() {
    let (desk, slope) = linear();
    let moved = |steps: usize| {
        let Latents { z0, z } = desk.refine(&format!("--method dot --steps {steps} --step-size 0.1 --seeds 0"));
        (z - z0).remove_axis(Axis(0))
    };
    // The steepest slope over random pairs is just under the true one, so the first step is just over its size.
    let along = moved(1).dot(&slope) / slope.dot(&slope).sqrt();
    assert!((0.1..0.105).contains(&along), "{along}");
    // From then on, the pull back to the start all but cancels the score's.
    assert!(moved(10).pow2().sum().sqrt() < 0.15);
}

#[test]
fn ddls_and_rejection_sample_the_prior_tilted_by_the_score() {
    let (desk, slope) = linear();
    // A normal prior times exp(slope . z) is a normal about the slope.
    let z = desk.refine("--method ddls --steps 300 --step-size 0.02 --seeds 0-999").z - &slope;
    assert!(z.mean_axis(Axis(0)).unwrap().iter().all(|mean| mean.abs() < 0.1) && (z.std(0.0) - 1.0).abs() < 0.05);

    let mean_score = |proposals: usize| {
        let Latents { z0, z } = desk.refine(&format!("--method reject --steps {proposals} --seeds 0-1999"));
        let kept = z.rows().into_iter().zip(z0.rows()).filter(|(z, z0)| z == z0).count();
        assert!((kept as f32 / 2000.0 * proposals as f32 - 1.0).abs() < 0.3, "{kept} kept of {proposals} proposals");
        z.dot(&slope).mean().unwrap()
    };
    let scores = [1, 4, 16].map(mean_score);
    assert!(scores[0].abs() < 0.2 && scores[1] > 2.0 && scores[2] > scores[1] && scores[2] < slope.dot(&slope));
}

#[test]
fn no_seed_depends_on_its_companions() {
    let (desk, _) = linear();
    for method in ["dgflow", "dot", "ddls", "reject"] {
        let [all, one] = ["0-99", "70 --batch 3 --threads 1"]
            .map(|seeds| desk.refine(&format!("--method {method} --seeds {seeds}")).z);
        assert_same(&one, &all.select(Axis(0), &[70]), method);
    }
}

#[test]
fn options_of_another_method_are_refused() {
    let (desk, _) = linear();
    desk.fails("PAIR --out x --method reject --step-size 0.1", 2, "takes no steps");
    desk.fails("PAIR --out x --method dot --effort high", 2, "--method morph");
    desk.fails("PAIR --out x --method dgflow --divergence langevin", 2, "--method ddls");
    Desk::with_models(&perceptron(1, 3, 2), &perceptron(3, 2, 4)).fails(
        "PAIR --out x --method ddls",
        2,
        "score of realness",
    );
}
