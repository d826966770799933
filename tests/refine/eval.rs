//! `refine eval` and `refine stats` through the binary, with a small feature network.

use std::{fs, io::Cursor};

use gan_refine::{onnx::Model, runtime::Library};
use image::{DynamicImage, ImageFormat, RgbImage};
use serde_json::Value;

use crate::{command::dcgan, support::*};

const NET: &str = "--features net.onnx";

fn network(seed: u32, channels_last: bool) -> Model {
    let first = if channels_last {
        node("Transpose", "x", "p").with("perm", vec![0, 3, 1, 2])
    } else {
        node("Identity", "x", "p")
    };
    let nodes = vec![
        first,
        node("Conv", "p w", "c").with("strides", vec![2, 2]),
        node("Tanh", "c", "t"),
        node("Flatten", "t", "y"),
    ];
    let input = port("x", if channels_last { &[1, 8, 8, 3] } else { &[0, 3, 8, 8] });
    model(vec![input], nodes, vec![("w", (random(seed, &[2, 3, 4, 4]) * 0.3).into())], port("y", &[0, 18]))
}

/// The small DCGAN, `net.onnx`, and a cache of its own.
struct Bench(Desk);

impl Bench {
    fn new() -> Self {
        let desk = dcgan();
        desk.write("net.onnx", network(1, false).to_bytes().unwrap());
        Self(desk)
    }

    fn command(&self, line: &str) -> assert_cmd::Command {
        let mut command = self.0.command(line);
        command.env("REFINE_CACHE_DIR", self.0.path("cache")).env("ORT_DYLIB_PATH", &Library::get().unwrap().path);
        command.env("HF_HUB_CACHE", self.0.path("hub")).env("REFINE_OFFLINE", "1");
        command
    }

    /// Standard output and standard error.
    #[track_caller]
    fn exits(&self, status: i32, line: &str) -> (String, String) {
        let output = self.command(line).assert().code(status).get_output().clone();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn eval(&self, line: &str) -> Value {
        serde_json::from_str(&self.exits(0, &format!("eval --json {line}")).0).unwrap()
    }

    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        assert_fails(&mut self.command(line), 2, cause);
    }
}

#[track_caller]
fn assert_same_figures(a: &Value, b: &Value) {
    for key in ["fid", "kid", "precision", "recall", "density", "coverage"] {
        let (a, b) = (a[key].as_f64().unwrap(), b[key].as_f64().unwrap());
        assert!((a - b).abs() <= 1e-5 * b.abs(), "{key}: {a}, not {b}");
    }
}

#[test]
fn a_generator_scores_as_its_saved_images_do_and_writes_nothing() {
    let bench = Bench::new();
    bench.0.succeeds("PAIR --seeds 0-99 --steps 0 --out plain");
    bench.0.succeeds("PAIR --seeds 0-99 --real real.npy --step-size 0.1 --out refined");
    let [plain, refined] = ["plain", "refined"].map(|set| bench.eval(&format!("real.npy {set} {NET}")));
    assert_ne!(plain["fid"], refined["fid"]);

    let files = bench.0.list("");
    assert_same_figures(&bench.eval(&format!("real.npy --gen g.onnx --seeds 0-99 {NET}")), &plain);
    let both = bench.eval(&format!("real.npy PAIR --real real.npy --step-size 0.1 --seeds 0-99 {NET}"));
    assert_same_figures(&both, &refined);
    assert_same_figures(&both["before"], &plain);
    assert_eq!(bench.0.list(""), files);
    assert_eq!((&both["network"], &both["count"], &both["real_count"]), (&"net.onnx".into(), &100.into(), &200.into()));

    bench.0.write("last.onnx", network(1, true).to_bytes().unwrap());
    assert_same_figures(&bench.eval("real.npy plain --features last.onnx"), &plain);
}

#[test]
fn statistics_stand_in_for_images_and_say_how_they_were_made() {
    let bench = Bench::new();
    bench.0.succeeds("PAIR --steps 0 --out set");
    let direct = bench.eval(&format!("real.npy set {NET} --resize clean-fid"));
    bench.exits(0, &format!("stats real.npy --out real.npz {NET} --resize clean-fid"));
    bench.exits(0, &format!("stats set --out set.npz --fid-only {NET} --resize clean-fid"));
    assert_eq!(bench.eval("real.npz set"), direct);
    let saved = bench.eval("real.npz set.npz");
    assert!((saved["fid"].as_f64().unwrap() / direct["fid"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    assert_eq!(
        (&saved["kid"], &saved["network"], &saved["resize"]),
        (&Value::Null, &"net.onnx".into(), &"clean-fid".into())
    );

    bench.0.write("other.onnx", network(2, false).to_bytes().unwrap());
    for line in [
        "real.npz set --features other.onnx",
        "real.npz set --resize pytorch-fid",
        "real.npz set.npz --features dinov2-small",
    ] {
        bench.refuses(&format!("eval {line}"), "was made by net.onnx");
    }

    // As another tool saves them.
    let bare =
        ["mu", "sigma"].map(|name| (format!("{name}.npy"), npy_bytes(&read_npz(&bench.0.path("real.npz"), name))));
    bench.0.write("theirs.npz", zip_bytes(&bare));
    bench.refuses("eval theirs.npz set", "--features inception-2015");
    let theirs = bench.eval(&format!("theirs.npz set {NET} --resize clean-fid"));
    assert!((theirs["fid"].as_f64().unwrap() / direct["fid"].as_f64().unwrap() - 1.0).abs() < 1e-4);
    assert_eq!(bench.eval("theirs.npz theirs.npz")["network"], "unknown");
}

#[test]
fn real_features_are_cached_by_content() {
    let bench = Bench::new();
    bench.0.succeeds("PAIR --steps 0 --out real");
    let from_cache = |line: &str| bench.exits(0, &format!("eval {line} real.npy {NET}")).1.contains("from the cache");
    assert!(!from_cache("real") && from_cache("real") && !from_cache("real --resize clean-fid"));

    let expected = bench.eval(&format!("real real.npy {NET}"));
    let files: Vec<_> =
        bench.0.list("real").iter().map(|name| (format!("x/{name}"), bench.0.read(&format!("real/{name}")))).collect();
    bench.0.write("real.zip", zip_bytes(&files));
    assert!(from_cache("real.zip"));

    for name in bench.0.list("cache/features") {
        let mut bytes = bench.0.read(&format!("cache/features/{name}"));
        bytes[2000] ^= 1;
        bench.0.write(&format!("cache/features/{name}"), bytes);
    }
    assert_eq!(bench.eval(&format!("real real.npy {NET}")), expected);

    bench.0.write("real/seed0000.png", bench.0.read("real/seed0001.png"));
    assert!(!from_cache("real"));
    bench.0.write("net.onnx", network(2, false).to_bytes().unwrap());
    assert!(!from_cache("real"));
}

#[test]
fn the_gate_passes_fails_and_refuses() {
    let bench = Bench::new();
    let gate = |options: &str| format!("eval real.npy --baseline base.json {NET} --seeds 0-499 {options}");
    bench.refuses(&gate("--gen g.onnx"), "--update-baseline");
    bench.exits(0, &gate("--gen g.onnx --update-baseline"));
    let recorded = bench.0.read("base.json");
    assert!(bench.exits(0, &gate("--gen g.onnx --junit r/junit.xml --summary s.md")).0.contains("gate passed"));
    assert!(String::from_utf8(bench.0.read("r/junit.xml")).unwrap().contains(r#"failures="0""#));

    let mut worse = Model::load(&bench.0.path("g.onnx")).unwrap();
    worse.weights.insert("bright".into(), 0.5f32.into());
    bench.0.write(
        "worse.onnx",
        followed_by(worse, vec![node("Add", "y bright", "out")], &[0, 3, 8, 12]).to_bytes().unwrap(),
    );
    let (json, _) = bench.exits(1, &gate("--gen worse.onnx --range -1,1 --json --junit r/junit.xml --summary s.md"));
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["gate"][0]["passed"], false);
    let [junit, summary] = ["r/junit.xml", "s.md"].map(|name| String::from_utf8(bench.0.read(name)).unwrap());
    assert!(junit.contains("<failure") && junit.contains("net.onnx"));
    assert!(summary.contains("gate passed") && summary.contains("gate FAILED") && summary.contains("net.onnx"));
    bench.exits(0, &gate("--gen worse.onnx --range -1,1 --tolerance 100000%"));

    bench.refuses(&gate("--gen g.onnx --resize clean-fid --junit r/junit.xml"), "resize was");
    assert!(String::from_utf8(bench.0.read("r/junit.xml")).unwrap().contains("<error message"));
    bench.refuses(&gate("PAIR"), "refinement was");
    bench.refuses(&gate("--gen g.onnx --any-seeds").replace("0-499", "0-99"), "count was 500 and is 100");
    bench.refuses(&gate("--gen g.onnx").replace("0-499", "500-999"), "--any-seeds");
    bench.exits(0, &gate("--gen g.onnx --any-seeds").replace("0-499", "500-999"));
    bench.0.write("real.npy", npy_bytes(&random(2, &[40, 8, 12, 3]).mapv(|value| (99.0 * value) as u8)));
    bench.refuses(&gate("--gen g.onnx"), "real was");
    assert_eq!(bench.0.read("base.json"), recorded);
}

#[test]
fn no_output_replaces_a_file_of_another_kind() {
    let bench = Bench::new();
    let before = bench.0.read("g.onnx");
    for option in ["--baseline g.onnx --update-baseline", "--junit g.onnx", "--summary g.onnx"] {
        bench.refuses(&format!("eval real.npy real.npy {NET} {option}"), "g.onnx");
    }
    assert_eq!(bench.0.read("g.onnx"), before);
    bench.0.write("newer.json", r#"{"format": "refine-baseline", "version": 2}"#);
    bench.refuses(&format!("eval real.npy real.npy {NET} --baseline newer.json"), "Upgrade refine");
}

#[cfg(unix)]
#[test]
fn a_networks_name_stays_text() {
    let bench = Bench::new();
    fs::rename(bench.0.path("net.onnx"), bench.0.path("<b>[x]&.onnx")).unwrap();
    bench.exits(0, "eval real.npy real.npy --features <b>[x]&.onnx --junit j.xml --summary s.md");
    let [junit, summary] = ["j.xml", "s.md"].map(|name| String::from_utf8(bench.0.read(name)).unwrap());
    assert!(junit.contains("&lt;b&gt;[x]&amp;") && !junit.contains("<b>"));
    assert!(summary.contains(r"\<b\>\[x\]\&"));
}

#[test]
fn grey_palette_alpha_deep_and_mixed_sizes_count_as_their_plain_forms() {
    let bench = Bench::new();
    let encode = |image: DynamicImage, format| {
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    };
    type Form = (&'static str, fn(DynamicImage) -> DynamicImage, ImageFormat);
    let forms: [Form; 8] = [
        ("png", |image| image.into_luma8().into(), ImageFormat::Png),
        ("PNG", |image| image.into_luma16().into(), ImageFormat::Png),
        ("png", |image| image.into_luma_alpha8().into(), ImageFormat::Png),
        ("png", |image| image.into_rgba16().into(), ImageFormat::Png),
        ("gif", |image| image.into_rgba8().into(), ImageFormat::Gif),
        ("JPEG", |image| image, ImageFormat::Png),
        ("tiff", |image| image.into_rgb16().into(), ImageFormat::Tiff),
        ("webp", |image| image, ImageFormat::WebP),
    ];
    for (index, (extension, convert, format)) in (0u32..).zip(forms) {
        let grey = RgbImage::from_fn(5 + 3 * index, 20 - index, |x, y| [(x * (index + 3) + y * y) as u8; 3].into());
        bench.0.write(&format!("plain/{index}.png"), encode(grey.clone().into(), ImageFormat::Png));
        bench.0.write(&format!("odd/{index}.{extension}"), encode(convert(grey.into()), format));
    }
    bench.0.write("odd/._0.png", "resource fork");
    bench.0.write("odd/notes.txt", "notes");
    assert_same_figures(&bench.eval(&format!("real.npy odd {NET}")), &bench.eval(&format!("real.npy plain {NET}")));
}

#[test]
fn mistakes_name_their_cause() {
    let bench = Bench::new();
    bench.0.succeeds("PAIR --steps 0 --out corrupt");
    bench.0.succeeds("PAIR --steps 0 --out single --seeds 0");
    bench.0.write("corrupt/seed0040.png", &bench.0.read("corrupt/seed0040.png")[..60]);
    bench.0.write("empty/notes.txt", "");
    bench.0.write("points.onnx", perceptron(1, 3, 2).to_bytes().unwrap());
    bench.0.write("half.npz", zip_bytes(&[("mu.npy".into(), npy_bytes(&random(1, &[18])))]));
    let narrow = [("mu", &[3][..]), ("sigma", &[3, 3])]
        .map(|(name, shape)| (format!("{name}.npy"), npy_bytes(&random(1, shape))));
    bench.0.write("narrow.npz", zip_bytes(&narrow));
    for (line, cause) in [
        ("real.npy corrupt", "seed0040.png"),
        ("corrupt real.npy", "seed0040.png"),
        ("real.npy empty", "holds no samples"),
        ("single real.npy", "a single image"),
        ("real.npy --gen g.onnx --seeds 7", "at least 2"),
        ("real.npy --gen points.onnx", "need images"),
        ("half.npz real.npy", "no array `sigma`"),
        ("narrow.npz real.npy", "3 features"),
        ("real.npy", "SET"),
        ("real.npy real.npy --gen g.onnx", "cannot be used with"),
        ("real.npy --gen g.onnx --steps 3", "--disc"),
    ] {
        bench.refuses(&format!("eval {line} {NET}"), cause);
    }
    for (options, cause) in [
        ("--features inception", "inception-torchvision"),
        ("--features inception-2015", "convert_fid_weights.py"),
        ("--weights g.onnx", "not a complete safetensors"),
        ("--features points.onnx", "[N, 3, H, W]"),
    ] {
        bench.refuses(&format!("eval real.npy real.npy {options}"), cause);
    }
    assert_fails(&mut bench.command("eval real.npy real.npy"), 3, "--weights");
}

#[test]
fn statistics_of_parts_merge_into_those_of_the_whole() {
    let bench = Bench::new();
    for (name, seeds) in [("real", "500-579"), ("all/a", "0-39"), ("all/b", "40-52"), ("all/c", "53-99")] {
        bench.0.succeeds(&format!("PAIR --steps 0 --seeds {seeds} --out {name}"));
    }
    bench.exits(0, &format!("stats all/a {NET} --out a.npz"));
    bench.exits(0, &format!("stats all/b {NET} --out b.npz --fid-only"));
    bench.exits(0, &format!("stats a.npz all/b all/c {NET} --out features.npz"));
    bench.exits(0, &format!("stats all/c b.npz a.npz {NET} --out moments.npz"));
    let [whole, features, moments] =
        ["all", "features.npz", "moments.npz"].map(|set| bench.eval(&format!("real {set} {NET}")));
    for (merged, figure) in [(&features, "fid"), (&features, "kid"), (&moments, "fid")] {
        assert!((merged[figure].as_f64().unwrap() / whole[figure].as_f64().unwrap() - 1.0).abs() < 1e-6, "{figure}");
    }

    bench.refuses(&format!("stats a.npz all/a {NET} --out twice.npz"), "the same images");
    bench.refuses("stats features.npz a.npz --out twice.npz", "the same images");
    bench.exits(0, &format!("stats all/c {NET} --resize clean-fid --out other.npz"));
    bench.refuses("stats a.npz other.npz --out mixed.npz", "Make them alike");
}

#[test]
fn diversity_is_that_of_the_lpips_package() {
    let (bench, lpips) = (Bench::new(), Desk::with_pair(&fixture("lpips")));
    let pictures = lpips.path("pictures.npz").display().to_string();
    for name in ["alex", "vgg"] {
        let options = format!("{NET} --lpips {} --sources 2", lpips.path(&format!("{name}.safetensors")).display());
        let expected: Vec<f64> = serde_json::from_value(lpips.json("distances.json")[name].clone()).unwrap();
        let ours = bench.eval(&format!("{pictures} {pictures} {options}"))["lpips"].as_f64().unwrap();
        assert!((ours * expected.len() as f64 / expected.iter().sum::<f64>() - 1.0).abs() < 1e-4, "{name}: {ours}");

        bench.0.succeeds("PAIR --seeds 0-19 --steps 0 --out plain --overwrite");
        let [saved, made] =
            ["plain", "PAIR --seeds 0-19"].map(|set| bench.eval(&format!("{pictures} {set} {options}")));
        assert!(saved["lpips"] == made["before"]["lpips"] && made["lpips"].as_f64() > Some(0.0));
        bench.refuses(&format!("eval {pictures} PAIR --seeds 0,1,5 {options}"), "no two samples share a source");
    }
}
