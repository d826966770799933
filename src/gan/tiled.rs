//! Runs a graph of fixed batch on any number of rows, a tile at a time and on every core.

use itertools::Itertools;
use ndarray::{Array2, ArrayView2, Axis, s};

use super::Reading;
use crate::{
    Result,
    error::invalid,
    graph::{Builder, Engine, Graph, Program, Var},
    onnx::Tensor,
    rewrite,
    runtime::{Device, Precision},
};

/// A core's private cache holds about this many floats. A tile's largest activation should fit.
const CPU_CACHE: usize = 1 << 18;
const MAX_CPU_TILE: usize = 64;
const MAX_GPU_TILE: usize = 512;

/// The rows to run at once through some graphs, each given with its own number of rows.
///
/// That is `wanted`, or else the quickest number, as far as the memory allows.
pub fn tile_rows(engine: &Engine, graphs: &[(usize, Graph)], wanted: Option<usize>) -> usize {
    let activations = graphs.iter().flat_map(|(rows, graph)| {
        graph.nodes().filter(|(_, node)| !node.constant).map(move |(_, node)| node.len().div_ceil(*rows))
    });
    let activations = activations.collect_vec();
    // A backward pass holds at most about all the forward values.
    let lanes = engine.schedule(usize::MAX, 0).lanes;
    let affordable = engine.memory.room_for(activations.iter().sum::<usize>() * size_of::<f32>() * lanes);
    if let Some(wanted) = wanted.filter(|&wanted| wanted <= affordable) {
        return wanted;
    }
    let tile = match engine.device {
        Device::Cpu => (CPU_CACHE / activations.iter().max().unwrap_or(&1)).clamp(1, MAX_CPU_TILE),
        _ => MAX_GPU_TILE,
    };
    let tile = wanted.unwrap_or(tile).min(affordable);
    graphs.iter().fold(1 << tile.ilog2(), |tile: usize, (rows, _)| tile.next_multiple_of(*rows))
}

/// A program that treats each row of its one input alike.
pub struct Tiled {
    program: Program,
    engine: Engine,
    pub tile: usize,
}

impl Tiled {
    /// In full precision. `build` gets a `[tile, width]` input. `total` is about how many rows will be run.
    pub fn compile(
        engine: &Engine,
        tile: usize,
        width: usize,
        total: usize,
        build: impl for<'g> FnOnce(Var<'g>) -> Result<Vec<Var<'g>>>,
    ) -> Result<Self> {
        Self::compile_in(Precision::Exact, engine, tile, width, total, build)
    }

    pub fn compile_in(
        precision: Precision,
        engine: &Engine,
        tile: usize,
        width: usize,
        total: usize,
        build: impl for<'g> FnOnce(Var<'g>) -> Result<Vec<Var<'g>>>,
    ) -> Result<Self> {
        let (builder, tile) = (Builder::new(), tile.min(total).max(1));
        let outputs = build(builder.input("rows", &[tile, width]))?;
        let graph =
            builder.finish(outputs.into_iter().enumerate().map(|(index, output)| (format!("output{index}"), output)));
        let program = rewrite::compile(&graph, engine, total.div_ceil(tile), precision)?;
        Ok(Self { program, engine: engine.clone(), tile })
    }

    /// Each output, with a row for each of `rows`, of which there is at least one.
    pub fn run(&self, rows: ArrayView2<f32>) -> Result<Vec<Array2<f32>>> {
        self.run_with(rows.nrows(), |index| Ok(rows.row(index).to_vec()))
    }

    /// As [`Tiled::run`], with each row made only when it is needed.
    pub fn run_with(&self, count: usize, row: impl Fn(usize) -> Result<Vec<f32>> + Sync) -> Result<Vec<Array2<f32>>> {
        let tiles = self.engine.map(&(0..count).step_by(self.tile).collect_vec(), |&first| {
            let rows: Vec<Vec<f32>> = (first..count.min(first + self.tile)).map(&row).try_collect()?;
            let filled = rows.iter().cycle().take(self.tile).flatten().copied().collect_vec();
            let input =
                Array2::from_shape_vec((self.tile, rows[0].len()), filled).map_err(|cause| invalid!("{cause}"))?;
            let outputs = self.program.run(&[("rows", input.into())])?;
            outputs
                .iter()
                .map(|output| Ok(matrix(output)?.slice_move(s![..rows.len(), ..])))
                .collect::<Result<Vec<_>>>()
        })?;
        Ok((0..tiles.first().map_or(0, Vec::len))
            .map(|output| join(0, tiles.iter().map(|tile| &tile[output])))
            .collect())
    }

    /// For a program whose outputs are a [`Reading`].
    pub fn read(&self, count: usize, row: impl Fn(usize) -> Result<Vec<f32>> + Sync) -> Result<Reading<Array2<f32>>> {
        let mut outputs = self.run_with(count, row)?.into_iter();
        let score = outputs.next().ok_or_else(|| invalid!("there is nothing to read"))?;
        Ok(Reading { score, layers: outputs.collect() })
    }

    /// As [`Tiled::read`], for rows that are at hand.
    pub fn read_rows(&self, rows: ArrayView2<f32>) -> Result<Reading<Array2<f32>>> {
        self.read(rows.nrows(), |index| Ok(rows.row(index).to_vec()))
    }
}

/// One matrix or more, whose other axis agrees, as one.
pub(crate) fn join<'a>(axis: usize, parts: impl IntoIterator<Item = &'a Array2<f32>>) -> Array2<f32> {
    let parts = parts.into_iter().map(|part| part.view()).collect_vec();
    ndarray::concatenate(Axis(axis), &parts).expect("the parts fit")
}

/// Rows of one length as a matrix.
pub(crate) fn stack(rows: Vec<Vec<f32>>) -> Array2<f32> {
    Array2::from_shape_vec((rows.len(), rows.first().map_or(0, Vec::len)), rows.concat()).expect("the sizes agree")
}

/// A tensor with everything after the first axis flattened.
pub fn matrix(tensor: &Tensor) -> Result<Array2<f32>> {
    let (values, rows) = (tensor.floats()?, tensor.shape().first().copied().unwrap_or(1));
    let flat = values.to_shape((rows, tensor.len() / rows.max(1))).map_err(|cause| invalid!("{cause}"))?;
    Ok(flat.into_owned())
}
