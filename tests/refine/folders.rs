//! An output folder belongs to one job.

use std::fs;

use crate::{command::dcgan, support::*};

fn snapshot(desk: &Desk) -> Vec<(Vec<u8>, String)> {
    desk.list("out").into_iter().map(|name| (desk.read(&format!("out/{name}")), name)).collect()
}

#[test]
fn the_same_command_leaves_a_finished_run_alone_and_makes_only_what_is_missing() {
    let desk = dcgan();
    let said = desk.succeeds("PAIR --seeds 0-5 --out out");
    let before = snapshot(&desk);
    assert_eq!(desk.succeeds("PAIR --seeds 0-5 --out out --threads 1 --batch 2"), said);
    assert_eq!(snapshot(&desk), before);

    let lost = desk.read("out/seed0004.png");
    fs::remove_file(desk.path("out/seed0004.png")).unwrap();
    let latents = desk.read("out/latents.npz");
    ["out/seed0001.png", "out/report.html"].iter().for_each(|name| desk.write(name, "retouched"));
    desk.succeeds("PAIR --seeds 0-5 --out out");
    fs::remove_file(desk.path("out/latents.npz")).unwrap();
    desk.succeeds("PAIR --seeds 0-5 --out out");
    assert_eq!([desk.read("out/latents.npz"), desk.read("out/report.html")], [latents, b"retouched".into()]);
    assert_eq!([desk.read("out/seed0004.png"), desk.read("out/seed0001.png")], [lost, b"retouched".into()]);
}

#[test]
fn another_job_is_refused_until_overwrite_removes_the_first() {
    let desk = dcgan();
    desk.succeeds("PAIR --seeds 0-5 --out out --shard 1/2");
    desk.write("out/notes.txt", "mine");
    desk.write("start.npy", npy_bytes(&random(1, &[6, 6])));
    let before = snapshot(&desk);
    for other in
        ["--steps 2", "--real real.npy", "--prior uniform", "--range 0,1", "--method dot", "--latents start.npy"]
    {
        desk.fails(
            &format!("PAIR --seeds 0-5 --out out --shard 2/2 {other}"),
            2,
            "other models, real samples or settings",
        );
    }
    desk.fails("PAIR --seeds 0-9 --out out --shard 2/2", 2, "other seeds or shards");
    desk.fails("PAIR --seeds 0-5 --out out", 2, "other seeds or shards");
    desk.fails("PAIR --latents out/latents-1of2.npz --out out --overwrite", 2, "replace the input");
    assert_eq!(snapshot(&desk), before);

    desk.succeeds("PAIR --seeds 9 --steps 2 --out out --overwrite");
    assert_eq!(
        desk.list("out"),
        [".shards.lock", "latents.npz", "notes.txt", "report.html", "report.json", "seed0009.png"]
    );
    desk.succeeds("PAIR --seeds 7 --steps 2 --out out --overwrite");
    desk.succeeds("PAIR --seeds 6 --steps 2 --out out --overwrite");
    assert!(desk.path("out/seed0009.png").exists() && desk.json("out/report.json")["earlier_seeds"] == "7,9");
    desk.succeeds("PAIR --seeds 0 --out out --overwrite");
    assert_eq!(desk.list("out").iter().filter(|name| name.ends_with(".png")).count(), 1);
}

#[test]
fn images_of_unknown_origin_are_not_mixed_into_unasked_and_never_removed() {
    let desk = dcgan();
    desk.write("out/seed0500.png", "theirs");
    desk.fails("PAIR --seeds 0-1 --out out", 2, "seed0500.png");
    desk.succeeds("PAIR --seeds 0-1 --out out --overwrite");
    assert_eq!(desk.read("out/seed0500.png"), b"theirs");
}

#[test]
fn overwrite_removes_only_what_the_earlier_run_wrote() {
    let points = Desk::with_models(&perceptron(1, 3, 2), &perceptron(3, 2, 1));
    for (desk, name) in [(dcgan(), "out/samples.npy"), (points, "out/seed0001.png")] {
        desk.succeeds("PAIR --seeds 0-1 --out out");
        desk.list("out")
            .iter()
            .filter(|name| name.ends_with(".png"))
            .for_each(|name| fs::remove_file(desk.path("out").join(name)).unwrap());
        let mine = [name, "out/.refine-notes"];
        mine.iter().for_each(|name| desk.write(name, "mine"));
        desk.succeeds("PAIR --seeds 0-1 --steps 0 --out out --overwrite");
        assert!(mine.iter().all(|name| desk.read(name) == b"mine"));
    }
}

#[test]
fn seeds_that_interact_belong_to_their_whole_list() {
    let (desk, job) = (dcgan(), "PAIR --real real.npy --method paper --group 2 --steps 1 --shard 3/3 --out out");
    desk.succeeds(&format!("{job} --seeds 2-9"));
    desk.fails(&format!("{job} --seeds 0-9"), 2, "holds a run with other");
}

#[test]
fn a_claim_whose_images_were_deleted_holds_nothing() {
    let desk = dcgan();
    desk.write("out/.unfinished.json", fs::read(fixture("stored/0.1/unfinished/.unfinished.json")).unwrap());
    desk.succeeds("PAIR --seeds 0 --out out");
    assert_eq!(desk.list("out"), ["latents.npz", "report.html", "report.json", "seed0000.png"]);
}

#[test]
fn paths_may_have_spaces_and_other_scripts() {
    let desk = Desk::with_pair(&fixture("exports/dcgan-dynamo-opset23"));
    for name in ["g.onnx", "g.onnx.data"] {
        desk.write(&format!("мои модели [1]/{name}"), desk.read(name));
    }
    desk.write("种子 表.txt", "1-60");
    let run = |line: &str, rest: &[&str]| drop(desk.command(line).args(rest).assert().success());
    let generator = "мои модели [1]/g.onnx";
    run("--disc d.onnx", &["--gen", generator, "--seeds", "种子 表.txt", "--out", "صور #1/a b"]);
    run("scan --disc d.onnx --seeds 0-9", &["--gen", generator, "--real", "صور #1/a b", "--out", "κακά 2.txt"]);
    assert_eq!(desk.json("صور #1/a b/report.json")["generator"], generator);
    assert!(desk.path("κακά 2.csv").exists());
}
