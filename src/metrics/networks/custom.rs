//! A user's own feature network as an ONNX file.

use std::path::Path;

use itertools::Itertools;

use crate::{
    Result,
    data::{RandomState, Stream},
    error::{ensure, invalid},
    gan::Network,
    graph::{Builder, Graph, Var},
    metrics::statistics::MAX_WIDTH,
    onnx::{DType, Model},
    rewrite,
};

/// For a network that takes any size.
const DEFAULT_SIDE: usize = 224;
const MAX_SIDE: usize = 2048;

pub(super) struct Custom {
    pub network: Network,
    pub size: [usize; 2],
    channels_first: bool,
}

impl Custom {
    pub fn load(path: &Path) -> Result<Self> {
        Self::new(&Model::load(path)?).map_err(|error| error.about(format!("feature network {}", path.display())))
    }

    fn new(model: &Model) -> Result<Self> {
        let misfit = || {
            let inputs = model.inputs.iter().join(", ");
            invalid!(
                "it takes {inputs}, but must take one float image of [N, 3, H, W] or [N, H, W, 3], up to {MAX_SIDE} px"
            )
        };
        let input =
            model.inputs.iter().exactly_one().ok().filter(|port| port.dtype == Some(DType::F32)).ok_or_else(misfit)?;
        let (size, channels_first) = match *input.shape.as_deref().unwrap_or_default() {
            [_, Some(3), height, width] => ([height, width], true),
            [_, height, width, Some(3)] => ([height, width], false),
            _ => return Err(misfit()),
        };
        let size @ [height @ 1..=MAX_SIDE, width @ 1..=MAX_SIDE] = size.map(|side| side.unwrap_or(DEFAULT_SIDE)) else {
            return Err(misfit());
        };
        let shape = if channels_first { [3, 3, height, width] } else { [3, height, width, 3] };
        let witness = (RandomState::stream(Stream::Witness, 0).normals(&shape) * 0.2 + 0.5).clamp(0.0, 1.0);
        let network =
            Network::new(model.computing([&model.outputs[0].name]), vec![(input.name.clone(), witness)], None, adapt)?;
        Ok(Self { network, size, channels_first })
    }

    /// From pixels of 0 to 1, channels first.
    pub fn apply<'g>(&self, x: Var<'g>) -> Result<Var<'g>> {
        let features = self.network.apply(&[if self.channels_first { x } else { x.transpose(&[0, 2, 3, 1]) }])?[0];
        let space: &[usize] = if self.channels_first { &[2, 3] } else { &[1, 2] };
        let features = if features.rank() == 4 { features.mean(space) } else { features }.rows(x.size(0));
        ensure!(
            features.size(1) <= MAX_WIDTH,
            "the network gives {} features, over the limit of {MAX_WIDTH}; pool them",
            features.size(1)
        );
        Ok(features)
    }
}

fn adapt(graph: &Graph, rows: usize) -> Result<Graph> {
    let builder = Builder::new();
    let output = builder.inline(graph, &[])?[0];
    let features = if output.shape().first() == Some(&rows) { output } else { output.rows(rows) };
    rewrite::before_differentiation(&builder.finish([("features", features)]))
}
