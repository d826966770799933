//! Finding bad seeds, and repairing them.

use gan_refine::data::{Picture, RandomState};
use ndarray::{Array2, Axis};

use crate::{calibration::shifted, command::dcgan, support::*};

/// The columns after the rank.
fn table(desk: &Desk) -> Vec<(usize, f32, Option<f32>)> {
    let text = String::from_utf8(desk.read("bad.csv")).unwrap();
    let row = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        (cells[1].parse().unwrap(), cells[2].parse().unwrap(), cells[3].parse().ok())
    };
    text.lines().skip(1).map(row).collect()
}

fn latents(count: u32) -> Array2<f32> {
    let rows: Vec<_> = (0..count).map(|seed| RandomState::new(seed).normals(&[3])).collect();
    Array2::from_shape_fn((rows.len(), 3), |(row, column)| rows[row][column])
}

#[test]
fn without_real_samples_the_lowest_scores_come_first() {
    let (g, d) = (perceptron(1, 3, 2), perceptron(3, 2, 1));
    let (desk, scores) = (Desk::with_models(&g, &d), run(&d, &run(&g, &latents(3000))));
    desk.succeeds("scan PAIR --seeds 0-2999 --worst 7 --out bad.txt");
    let mut order: Vec<usize> = (0..3000).collect();
    order.sort_by(|&a, &b| scores[[a, 0]].total_cmp(&scores[[b, 0]]));
    assert_eq!(table(&desk).iter().map(|row| row.0).collect::<Vec<_>>(), order[..7]);
    assert!(
        table(&desk)
            .iter()
            .all(|&(seed, score, distance)| (score - scores[[seed, 0]]).abs() < 1e-4 && distance.is_none())
    );
    for file in ["bad.txt", "bad.csv"] {
        assert_eq!(desk.refine(&format!("--seeds {file} --steps 0")).z0, latents(3000).select(Axis(0), &order[..7]));
    }
    assert!(!desk.path("bad.png").exists());
}

#[test]
fn the_worst_seeds_lie_far_from_real_samples_and_are_brought_nearer_by_the_strength() {
    let (desk, g, real) = shifted(600, 1.5);
    let gap = |z: &Array2<f32>| {
        let nearest =
            |x: ndarray::ArrayView1<f32>| (&real - &x).pow2().sum_axis(Axis(1)).fold(f32::MAX, |a, &b| a.min(b)).sqrt();
        run(&g, z).rows().into_iter().map(nearest).sum::<f32>() / z.nrows() as f32
    };
    desk.succeeds("scan PAIR --real real.npy --out bad.txt");
    assert!(table(&desk).len() == 50 && table(&desk).is_sorted_by(|a, b| a.2 >= b.2 && b.2.is_some()));
    let [none, half, full] =
        [0.0, 0.5, 1.0].map(|x| desk.refine(&format!("--real real.npy --seeds bad.txt --strength {x}")));
    assert!(gap(&none.z0) > 2.0 * gap(&latents(1000)), "{} against {}", gap(&none.z0), gap(&latents(1000)));
    assert_eq!(none.z, none.z0);
    assert!(gap(&full.z) < gap(&half.z) && gap(&half.z) < gap(&none.z));
    assert!((&half.z - &half.z0).std(0.0) < (&full.z - &full.z0).std(0.0));
}

#[test]
fn a_seed_whose_sample_is_not_finite_is_the_worst() {
    let mut g = followed_by(
        perceptron(1, 3, 2),
        vec![node("Add", "x k", "s"), node("Sqrt", "s", "r"), node("MatMul", "r m", "n"), node("Add", "y n", "out")],
        &[0, 2],
    );
    g.weights.extend([("k".into(), 3.3f32.into()), ("m".into(), random(2, &[3, 2]).into())]);
    let desk = Desk::with_models(&g, &perceptron(3, 2, 1));
    desk.succeeds("scan PAIR --seeds 0-2999 --worst 20 --out bad.txt");
    let broken = latents(3000).rows().into_iter().filter(|z| z.iter().any(|&value| value < -3.3)).count();
    assert!(broken > 0 && table(&desk).iter().take_while(|row| row.1.is_nan()).count() == broken);
}

#[test]
fn the_contact_sheet_shows_the_worst_first_and_nothing_is_replaced_unasked() {
    let desk = dcgan();
    desk.succeeds("scan PAIR --seeds 0-99 --worst 5% --out bad.txt");
    let sheet = Picture::decode(&desk.read("bad.png")).unwrap();
    desk.refine("--seeds bad.txt --steps 0");
    for (place, (seed, ..)) in table(&desk).into_iter().enumerate() {
        let picture = Picture::decode(&desk.read(&format!("out/seed{seed:04}.png"))).unwrap();
        let cell = picture.fit(gan_refine::data::PictureShape { height: 85, width: 128, channels: 3 });
        let (top, left) = (4 + place / 3 * 107, 4 + place % 3 * 132);
        assert_eq!(sheet.pixels().slice(ndarray::s![top..top + 85, left..left + 128, ..]), cell.pixels());
    }
    std::fs::remove_file(desk.path("bad.txt")).unwrap();
    desk.fails("scan PAIR --out bad.txt", 2, "bad.csv already exists");
    desk.fails("scan PAIR --seeds bad.csv --out bad.txt --overwrite", 2, "one of the inputs");
    desk.fails("scan PAIR --out other.csv", 2, "like bad.txt");
    desk.fails("scan PAIR --out other.txt --worst 0", 2, "like 50");
}

#[test]
fn a_scans_list_is_repaired_and_stays_nearer_to_its_pictures_than_free_steps_of_that_length() {
    let desk = dcgan();
    desk.succeeds("scan PAIR --seeds 0-199 --worst 12 --out bad.txt");
    let pixels = |options: &str| {
        desk.refine(&format!("--no-diagnosis {options}"));
        let names = desk.list("out").into_iter().filter(|name| name.ends_with(".png"));
        let picture =
            |name: String| Picture::decode(&desk.read(&format!("out/{name}"))).unwrap().pixels().mapv(f32::from);
        (ndarray::Array1::from_iter(names.flat_map(picture)), desk.json("out/report.json"))
    };
    let ((original, _), (repaired, report)) = (pixels("--seeds bad.txt --steps 0"), pixels("--seeds bad.txt"));
    assert!(report["strength"] == 1.0 && report["score"]["after"].as_f64() > report["score"]["before"].as_f64());
    let (free, plain) = pixels(&format!("--seeds bad.csv --steps 12 --step-size {}", report["step_sizes"][0]));
    assert!(plain["strength"].is_null());
    let change = |pixels: &ndarray::Array1<f32>| (pixels - &original).pow2().sum().sqrt();
    assert!(change(&repaired) < 0.6 * change(&free), "{} against {}", change(&repaired), change(&free));
    assert_eq!(pixels("--seeds bad.csv --strength 1").0, repaired);

    desk.succeeds("calibrate PAIR --no-diagnosis --step-size 0.1 --out free.npz");
    desk.fails("PAIR --field free.npz --seeds bad.txt --out other", 2, "calibrate --strength 1");
    desk.write("truncated.txt", "# refine-scan 1 --trunc 0.7\r\n5\r\n");
    desk.fails("PAIR --seeds truncated.txt --out other", 2, "scanned with --trunc 0.7,");
}
