//! Small models, and ways to run the binary and compare results.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
};

use assert_cmd::Command;
use gan_refine::{
    data::{NpyArray, Npz, RandomState},
    gan::matrix,
    onnx::{DType, Model, NodeProto, Port, Tensor},
    runtime::evaluate,
};
use ndarray::{Array2, ArrayD, Axis};
use npyz::WriterBuilder;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_refine");

/// Relative errors, by what is compared.
pub mod tolerance {
    /// Two orders of the same `f32` arithmetic.
    pub const ROUNDING: f32 = 1e-4;
    /// A gradient and PyTorch's.
    pub const PYTORCH: f32 = 1e-3;
    /// A derivative and a central difference in `f32`.
    pub const FINITE: f32 = 1e-2;
}

pub fn node(op_type: &str, inputs: &str, output: &str) -> NodeProto {
    let names = |list: &str| list.split_whitespace().map(|name| name.replace('_', "")).collect::<Vec<_>>();
    NodeProto::new(op_type, names(inputs), names(output))
}

pub fn random(seed: u32, shape: &[usize]) -> ArrayD<f32> {
    RandomState::new(seed).normals(shape)
}

/// An input of `f32`. A size of 0 leaves that axis open.
pub fn port(name: &str, shape: &[usize]) -> Port {
    let shape = shape.iter().map(|&size| (size > 0).then_some(size)).collect();
    Port { name: name.into(), dtype: Some(DType::F32), shape: Some(shape) }
}

pub fn model(inputs: Vec<Port>, nodes: Vec<NodeProto>, weights: Vec<(&str, Tensor)>, output: Port) -> Model {
    let weights = weights.into_iter().map(|(name, weight)| (name.into(), weight)).collect();
    Model { nodes, weights, inputs, outputs: vec![output], opsets: [(String::new(), 17)].into(), ..Default::default() }
}

/// Two smooth layers from `x` to `y`, through the hidden value `a`.
pub fn perceptron(seed: u32, inputs: usize, outputs: usize) -> Model {
    let nodes = vec![node("MatMul", "x u", "h"), node("Tanh", "h", "a"), node("MatMul", "a v", "y")];
    let first = random(seed, &[inputs, 12]) / (inputs as f32).sqrt();
    let weights = vec![("u", first.into()), ("v", (random(seed + 1, &[12, outputs]) * 0.3).into())];
    model(vec![port("x", &[0, inputs])], nodes, weights, port("y", &[0, outputs]))
}

/// Appends nodes that read `y`. The last one's result becomes the output.
pub fn followed_by(mut model: Model, nodes: Vec<NodeProto>, shape: &[usize]) -> Model {
    model.outputs = vec![port(&nodes.last().unwrap().output[0], shape)];
    model.nodes.extend(nodes);
    model
}

/// A model from `x` to its one output.
pub fn run(model: &Model, x: &Array2<f32>) -> Array2<f32> {
    matrix(&evaluate(model, &[("x", x.clone().into())]).unwrap()[0]).unwrap()
}

pub fn floats(tensor: &Tensor) -> ArrayD<f32> {
    tensor.floats().unwrap().to_owned()
}

#[track_caller]
pub fn assert_close(actual: &ArrayD<f32>, expected: &ArrayD<f32>, tolerance: f32, what: &str) {
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    let (error, size) = ((actual - expected).pow2().sum().sqrt(), expected.pow2().sum().sqrt());
    assert!(error <= tolerance * size + 1e-6, "{what}: an error of {error} in values of size {size}");
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn read_npz(path: &Path, name: &str) -> ArrayD<f32> {
    Npz::open(path).unwrap().array(name).unwrap().read().unwrap().mapv(|value| value as f32)
}

pub fn read_npy(path: &Path) -> ArrayD<f32> {
    NpyArray::open(path).unwrap().read().unwrap().mapv(|value| value as f32)
}

pub fn npy_bytes<T: npyz::AutoSerialize + Clone>(array: &ArrayD<T>) -> Vec<u8> {
    let (mut bytes, shape) = (Vec::new(), array.shape().iter().map(|&size| size as u64).collect::<Vec<_>>());
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd().unwrap();
    writer.extend(array.iter().cloned()).unwrap();
    writer.finish().unwrap();
    bytes
}

pub fn zip_bytes(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(name.as_str(), zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut writer, bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// The latents of a run, a row for each seed.
pub struct Latents {
    pub z0: Array2<f32>,
    pub z: Array2<f32>,
}

impl Latents {
    /// The median over the seeds of the distance to `other`, as a share of the distance moved.
    pub fn median_error(&self, other: &Array2<f32>) -> f32 {
        let lengths = |rows: Array2<f32>| rows.pow2().sum_axis(Axis(1)).sqrt();
        let mut errors = (lengths(&self.z - other) / (lengths(&self.z - &self.z0) + 1e-12)).to_vec();
        errors.sort_by(f32::total_cmp);
        errors[errors.len() / 2]
    }
}

/// A folder in which the binary runs.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `g.onnx` and `d.onnx` from a folder.
    pub fn with_pair(folder: &Path) -> Self {
        let desk = Self::new();
        for entry in fs::read_dir(folder).unwrap_or_else(|cause| panic!("{}: {cause}", folder.display())) {
            let path = entry.unwrap().path();
            desk.write(path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        }
        desk
    }

    pub fn with_models(generator: &Model, discriminator: &Model) -> Self {
        let desk = Self::new();
        desk.write("g.onnx", generator.to_bytes().unwrap());
        desk.write("d.onnx", discriminator.to_bytes().unwrap());
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The word `PAIR` stands for `--gen g.onnx --disc d.onnx`.
    pub fn command(&self, line: &str) -> Command {
        self.process(line).into()
    }

    pub fn process(&self, line: &str) -> process::Command {
        self.through(process::Command::new(BINARY), line)
    }

    /// Under the `limits` that a shell command sets.
    #[cfg(unix)]
    pub fn limited(&self, limits: &str, line: &str) -> Command {
        let mut shell = process::Command::new("sh");
        shell.args(["-c", &format!("{limits}; exec \"$0\" \"$@\""), BINARY]);
        self.through(shell, line).into()
    }

    fn through(&self, mut command: process::Command, line: &str) -> process::Command {
        let line = line.replace("PAIR", "--gen g.onnx --disc d.onnx");
        command.env("REFINE_NO_CACHE", "1").current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    /// Returns standard output.
    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        String::from_utf8(self.command(line).assert().success().get_output().stdout.clone()).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, cause: &str) {
        assert_fails(&mut self.command(line), status, cause);
    }

    /// Refines into a fresh `out`.
    #[track_caller]
    pub fn refine(&self, options: &str) -> Latents {
        if self.path("out").exists() {
            fs::remove_dir_all(self.path("out")).unwrap();
        }
        self.succeeds(&format!("PAIR --out out {options}"));
        let read = |name| matrix(&read_npz(&self.path("out/latents.npz"), name).into()).unwrap();
        Latents { z0: read("z0"), z: read("z") }
    }
}

/// One error, which names the cause, and no results.
#[track_caller]
pub fn assert_fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.assert().code(status).get_output().clone();
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!(log.lines().filter(|line| line.starts_with("error:")).count(), 1, "{log}");
    assert!(log.contains(cause), "expected {cause:?} in: {log}");
}
