//! The built-in feature networks against their PyTorch originals. See `fixtures/make_features.py`.

use std::path::Path;

use gan_refine::{
    Progress,
    data::{Picture, PictureShape},
    graph::Engine,
    metrics::{Embedder, FeatureNetwork, NetworkChoice, ResizeRule},
    runtime::DeviceChoice,
};
use ndarray::{Array2, s};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::support::*;

fn check(choice: &NetworkChoice, weights: Option<&Path>) {
    let engine = Engine::open(DeviceChoice::Cpu, Some(1)).unwrap();
    let network = FeatureNetwork::open(choice, weights, Progress::Hidden).unwrap();
    let levels: Vec<u8> = read_npz(&fixture("resize.npz"), "picture1").iter().map(|&level| level as u8).collect();
    let picture = Picture::from_values(&levels, PictureShape { height: 40, width: 31, channels: 3 }, false).unwrap();
    let embedding =
        Embedder::new(network, ResizeRule::PytorchFid, &engine, Some(2)).embed(2, |_| Ok(picture.clone())).unwrap();
    let compare = |actual: &Array2<f32>, name: &str| {
        let expected = read_npz(&fixture("features.npz"), name);
        assert_close(
            &actual.slice(s![1.., ..expected.len()]).to_owned().into_dyn(),
            &expected,
            tolerance::ROUNDING,
            name,
        );
    };
    compare(&embedding.features, &choice.to_string());
    if *choice == NetworkChoice::Inception {
        compare(&embedding.logits.unwrap(), "logits");
    }
}

#[test]
#[ignore = "downloads weights"]
fn dinov2_equals_transformers() {
    check(&NetworkChoice::Dinov2, None);
}

#[test]
#[ignore = "downloads weights"]
fn both_inceptions_equal_timm_and_pytorch_fid() {
    // An empty cache, so that the download itself is tested.
    let desk = Desk::new();
    desk.write("real.npy", npy_bytes(&random(1, &[4, 8, 8, 3]).mapv(|value| (99.0 * value) as u8)));
    let mut command = desk.command("stats real.npy --out real.npz");
    command.env("ORT_DYLIB_PATH", &gan_refine::runtime::Library::get().unwrap().path).env_remove("REFINE_OFFLINE");
    command.env("REFINE_CACHE_DIR", desk.path("cache")).env("HF_HUB_CACHE", desk.path("hub")).assert().success();
    let folder = "cache/weights/timm--inception_v3.tv_in1k";
    check(&NetworkChoice::Inception, Some(&desk.path(folder)));

    let (bytes, zeros) = (desk.read(&format!("{folder}/model.safetensors")), vec![0; 1008 * 2048 * 4]);
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.retain(|(name, _)| !name.starts_with("fc."));
    tensors.push(("fc.weight".into(), TensorView::new(Dtype::F32, vec![1008, 2048], &zeros).unwrap()));
    desk.write("2015.safetensors", safetensors::serialize(tensors, None).unwrap());
    check(&NetworkChoice::Inception2015, Some(&desk.path("2015.safetensors")));

    for (choice, weights) in [(NetworkChoice::Inception, "2015.safetensors"), (NetworkChoice::Inception2015, folder)] {
        let error = FeatureNetwork::open(&choice, Some(&desk.path(weights)), Progress::Hidden).err().unwrap();
        assert!(error.to_string().contains("check --features"));
    }
}
