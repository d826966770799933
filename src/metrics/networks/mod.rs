//! The networks whose features the metrics compare.

mod custom;
mod dinov2;
mod inception;
mod weights;

use std::{
    convert::Infallible,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{ResizeRule, hub::HubModel};
use crate::{
    Progress, Result,
    error::{ensure, invalid},
    graph::Var,
    rewrite,
};
use custom::Custom;
use inception::Edition;
pub(super) use weights::Weights;

const INCEPTION: HubModel = HubModel {
    repository: "timm/inception_v3.tv_in1k",
    revision: "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    sha256: "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    bytes: 95_533_832,
};

const DINOV2: HubModel = HubModel {
    repository: "facebook/dinov2-small",
    revision: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    bytes: 88_249_960,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum NetworkChoice {
    /// Inception-v3 with torchvision's weights.
    #[default]
    Inception,
    /// The TensorFlow Inception of 2015, on which published FIDs rest.
    Inception2015,
    Dinov2,
    Onnx(PathBuf),
}

impl NetworkChoice {
    const NAMED: [Self; 3] = [Self::Inception, Self::Inception2015, Self::Dinov2];
}

impl fmt::Display for NetworkChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inception => write!(f, "inception-torchvision"),
            Self::Inception2015 => write!(f, "inception-2015"),
            Self::Dinov2 => write!(f, "dinov2-small"),
            Self::Onnx(path) => write!(f, "{}", path.file_name().unwrap_or_default().display()),
        }
    }
}

impl FromStr for NetworkChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let named = Self::NAMED.into_iter().find(|choice| choice.to_string().eq_ignore_ascii_case(text));
        Ok(named.unwrap_or_else(|| Self::Onnx(text.into())))
    }
}

pub struct FeatureNetwork {
    pub name: String,
    /// Of the weights, however they were stored.
    pub digest: String,
    /// The height and width of its input.
    pub size: [usize; 2],
    kind: Kind,
}

enum Kind {
    Inception(Weights, Edition),
    Dinov2(Weights),
    Custom(Box<Custom>),
}

impl FeatureNetwork {
    /// `weights` is a safetensors file, or a folder with `model.safetensors`. Without it, they come from the model hub.
    pub fn open(choice: &NetworkChoice, weights: Option<&Path>, progress: Progress) -> Result<Self> {
        let load = |hub: Option<&HubModel>| match (weights, hub) {
            (Some(path), _) => Weights::load(path),
            (None, Some(hub)) => Weights::parse(&hub.read(progress)?, hub.repository),
            (None, None) => Err(invalid!(
                "{choice} needs --weights: convert those of pytorch-fid or torch-fidelity with models/convert_fid_weights.py"
            )),
        };
        let kind = match choice {
            NetworkChoice::Inception => Kind::Inception(load(Some(&INCEPTION))?, Edition::Torchvision),
            NetworkChoice::Inception2015 => Kind::Inception(load(None)?, Edition::Tensorflow2015),
            NetworkChoice::Dinov2 => Kind::Dinov2(load(Some(&DINOV2))?),
            NetworkChoice::Onnx(path) => {
                let named = NetworkChoice::NAMED.map(|choice| choice.to_string()).join(", ");
                ensure!(path.exists(), "--features {} is neither an ONNX file nor one of {named}", path.display());
                ensure!(weights.is_none(), "an ONNX network holds its own weights; leave out --weights");
                Kind::Custom(Custom::load(path)?.into())
            }
        };
        let (digest, size) = match &kind {
            Kind::Inception(weights, edition) => {
                (edition.check(weights).map(|()| weights.digest())?, [inception::SIDE; 2])
            }
            Kind::Dinov2(weights) => (weights.digest(), [dinov2::SIDE; 2]),
            Kind::Custom(custom) => (custom.network.model().fingerprint(), custom.size),
        };
        Ok(Self { name: choice.to_string(), digest, size, kind })
    }

    /// From RGB levels of 0 to 255, channels first, to features and, if there is a classifier, logits.
    pub fn apply<'g>(&self, levels: Var<'g>, resize: ResizeRule) -> Result<Vec<Var<'g>>> {
        let builder = crate::graph::Builder::new();
        let input = builder.input("levels", &levels.shape());
        let outputs = match &self.kind {
            Kind::Inception(weights, edition) => inception::apply(input / resize.mid_grey() - 1.0, weights, *edition)?,
            Kind::Dinov2(weights) => vec![dinov2::apply(input / 255.0, weights)?],
            Kind::Custom(custom) => vec![custom.apply(input / 255.0)?],
        };
        let graph = builder.finish(["features", "logits"].into_iter().zip(outputs));
        levels.builder().inline(&rewrite::before_differentiation(&graph)?, &[levels])
    }
}
