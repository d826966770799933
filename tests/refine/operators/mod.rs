//! Every operator's translation is checked against the runtime, and its derivatives against finite differences.

mod cases;

use gan_refine::{
    autodiff::pull_back,
    data::RandomState,
    graph::{Builder, Graph, Op, Var, lift},
    onnx::{DType, Model, NodeProto, Port, Tensor},
    rewrite,
    runtime::{self, Device},
};
use ndarray::ArrayD;

use crate::support::{assert_close, floats, node, random, tolerance};

/// Small enough to stay between neighbouring values of `spread`, so that no difference crosses a kink.
const SPACING: f32 = 2e-3;

/// Nodes that compute `y`, with the inputs to differentiate and the constants.
#[derive(Clone)]
pub struct Case {
    model: Model,
    inputs: Vec<(&'static str, Tensor)>,
}

pub fn case(nodes: impl IntoIterator<Item = NodeProto>) -> Case {
    let model = Model { nodes: nodes.into_iter().collect(), outputs: vec![Port::untyped("y")], ..Default::default() };
    Case { model, inputs: Vec::new() }.opset(18)
}

/// Values from -2 to 2, evenly spaced and shuffled: no two are close, and none is near zero.
fn spread(seed: usize, shape: &[usize]) -> ArrayD<f32> {
    let count: usize = shape.iter().product();
    let keys = random(seed as u32, &[count]);
    let rank = |index: usize| keys.iter().filter(|&&key| key < keys[index]).count() as f32;
    let value = |index| (rank(index) - (count / 2) as f32 + 0.3 + 0.13 * seed as f32) * 4.0 / count.max(4) as f32;
    ArrayD::from_shape_vec(shape, (0..count).map(value).collect()).unwrap()
}

impl Case {
    pub fn input(mut self, name: &'static str, shape: &[usize]) -> Self {
        self.inputs.push((name, spread(self.inputs.len(), shape).into()));
        self
    }

    pub fn positive(mut self, name: &'static str, shape: &[usize]) -> Self {
        self.inputs.push((name, (spread(self.inputs.len(), shape) * 0.5 + 1.7).into()));
        self
    }

    pub fn constant(mut self, name: &str, value: impl Into<Tensor>) -> Self {
        self.model.weights.insert(name.into(), value.into());
        self
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.constant(name, values.to_vec())
    }

    pub fn opset(mut self, version: i64) -> Self {
        self.model.opsets.insert(String::new(), version);
        self
    }

    pub fn import(&self) -> Graph {
        Graph::import(&self.model, &self.inputs).unwrap_or_else(|error| panic!("{}: {error}", self.title()))
    }

    fn title(&self) -> String {
        let attributes = |node: &NodeProto| {
            let text = |a: &gan_refine::onnx::proto::AttributeProto| {
                format!("{}={:?}{}", a.name(), a.ints, String::from_utf8_lossy(a.s()))
            };
            format!("{}({})", node.op_type(), node.attribute.iter().map(text).collect::<Vec<_>>().join(", "))
        };
        format!("{:?} at opset {}", self.model.nodes.iter().map(attributes).collect::<Vec<_>>(), self.model.opset())
    }

    /// The untouched model's result, from the runtime.
    fn expected(&self, inputs: &[(&str, Tensor)]) -> ArrayD<f32> {
        floats(&runtime::evaluate(&self.model, inputs).unwrap_or_else(|error| panic!("{}: {error}", self.title()))[0])
    }

    pub fn check_values(&self) -> Graph {
        let graph = self.import();
        let actual = graph.evaluate(&self.inputs).unwrap_or_else(|error| panic!("{}: {error}", self.title()));
        assert_close(&floats(&actual[0]), &self.expected(&self.inputs), tolerance::ROUNDING, &self.title());
        graph
    }

    pub fn check(&self) {
        let graph = self.check_values();
        assert!(graph.nodes().all(|(_, node)| !matches!(node.op, Op::Opaque(..))), "{} stayed opaque", self.title());
        let first = self.check_derivative(&graph, |inputs| self.expected(inputs), "gradient");
        self.check_derivative(&first, |inputs| floats(&first.evaluate(inputs).unwrap()[0]), "second derivative");

        let rewritten = rewrite::for_device(
            &differentiate(&rewrite::before_differentiation(&graph).unwrap()).0,
            Device::Cpu,
            Default::default(),
        );
        let [fast, plain] =
            [&rewritten.unwrap(), &first].map(|graph| floats(&graph.evaluate(&self.inputs).unwrap()[0]));
        assert_close(&fast, &plain, tolerance::ROUNDING, &format!("rewritten gradient of {}", self.title()));
        crate::gpu::lint(&rewrite::for_device(&first, Device::Cuda, Default::default()).unwrap(), &self.title());
    }

    /// Compares the gradient of `graph` with differences of `function`, input by input, and returns its graph.
    fn check_derivative(
        &self,
        graph: &Graph,
        function: impl Fn(&[(&str, Tensor)]) -> ArrayD<f32>,
        what: &str,
    ) -> Graph {
        let (derivative, cotangent) = differentiate(graph);
        let gradients = derivative.evaluate(&self.inputs).unwrap_or_else(|error| panic!("{}: {error}", self.title()));
        let mut gradients = gradients[0].floats().unwrap().into_iter().copied();
        let mut state = RandomState::new(7);
        for (index, (name, value)) in self.inputs.iter().enumerate() {
            let gradient = ArrayD::from_shape_simple_fn(value.shape(), || gradients.next().unwrap());
            for _ in 0..2 {
                let direction = ArrayD::from_shape_simple_fn(value.shape(), || 2.0 * state.uniform() as f32 - 1.0);
                let at = |shift: f32| {
                    let mut inputs = self.inputs.clone();
                    inputs[index].1 = (floats(value) + &direction * shift).into();
                    function(&inputs) * &cotangent
                };
                let (ahead, behind) = (at(SPACING), at(-SPACING));
                let (measured, derived) = ((&ahead - &behind).sum() / (2.0 * SPACING), (&gradient * &direction).sum());
                let rounding = 4.0 * f32::EPSILON * ahead.pow2().sum().sqrt().max(1.0) / SPACING;
                let allowed = tolerance::FINITE * gradient.pow2().sum().sqrt() + rounding;
                assert!(
                    (measured - derived).abs() <= allowed,
                    "{what} in {name} of {}: {derived}, not {measured}",
                    self.title()
                );
            }
        }
        derivative
    }
}

/// The gradients in all inputs for a random cotangent, joined into one vector, and that cotangent.
fn differentiate(graph: &Graph) -> (Graph, ArrayD<f32>) {
    let builder = Builder::new();
    let inputs: Vec<Var> = graph.inputs().map(|(name, input)| builder.input(name, &input.shape)).collect();
    let y = builder.inline(graph, &inputs).unwrap()[0];
    let cotangent = random(99, &y.shape());
    let gradients = pull_back(&[(y, builder.constant(cotangent.clone()))], &inputs).unwrap();
    let flat: Vec<Var> = gradients.iter().map(|gradient| gradient.along(0, 1)).collect();
    (builder.finish([("gradients", Var::concat(&flat, 0))]), cotangent)
}

macro_rules! families {
    ($($family:ident),*) => {
        $(
            #[test]
            fn $family() {
                cases::$family().iter().for_each(Case::check);
            }
        )*

        #[test]
        fn every_operator_has_a_case() {
            let cases = [$(cases::$family()),*].concat();
            let covered = |name: &&str| cases.iter().flat_map(|case| &case.model.nodes).any(|node| node.is(name));
            assert_eq!(lift::operators().filter(|name| !covered(name)).collect::<Vec<_>>(), [""; 0]);
        }
    };
}
families!(
    pointwise,
    activations,
    movement,
    indexing,
    einstein_sums,
    padding,
    reductions,
    norms,
    products,
    convolutions,
    pooling,
    resizing
);

#[test]
fn untranslated_forms_run_and_name_their_node_when_differentiated() {
    for (case, cause) in cases::opaque() {
        let (graph, builder) = (case.check_values(), Builder::new());
        let x = builder.input("x", case.inputs[0].1.shape());
        let y = builder.inline(&graph, &[x]).unwrap()[0];
        let message = gan_refine::autodiff::gradient(y, x).unwrap_err().to_string();
        assert!(
            message.contains(case.model.nodes[0].op_type()) && message.contains("`y`") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn an_untranslated_operator_keeps_its_meaning_beside_one_of_a_later_opset() {
    let sample = node("GridSample", "x grid", "y").with("mode", String::from("bicubic"));
    let places = [node("ArgMax", "x", "i").with("axis", 1), node("Scatter", "x i one", "y").with("axis", 1)];
    let bytes = [node("Abs", "x", "a"), node("Cast", "a", "b").with("to", 2), node("Upsample", "b scales", "u")];
    let align = node("RoiAlign", "x boxes picture", "y").with("output_height", 2);
    let later = case([node("Atan", "x", "y")]).input("x", &[1]).opset(20).import();
    for old in [
        case([node("DFT", "x", "y")]).input("x", &[2, 4, 3, 1]).opset(17),
        case([sample]).input("x", &[1, 2, 4, 5]).constant("grid", random(1, &[1, 2, 2, 2]) * 0.5).opset(16),
        case(places).input("x", &[2, 3]).constant("one", ArrayD::<f32>::ones(vec![2, 1])).opset(9),
        case(bytes.into_iter().chain([node("Cast", "u", "y").with("to", 1)]))
            .input("x", &[1, 1, 2, 3])
            .constant("scales", vec![1.0f32, 1.0, 2.0, 1.5])
            .opset(9),
        case([align])
            .input("x", &[1, 2, 4, 5])
            .constant("boxes", ndarray::array![[0.5f32, 0.0, 3.0, 2.5]])
            .ints("picture", &[0])
            .opset(10),
    ] {
        let builder = Builder::new();
        let y = builder.inline(&old.import(), &[]).unwrap()[0];
        let other = builder.inline(&later, &[y.along(0, 1).narrow(0, 0..1)]).unwrap()[0];
        let both = builder.finish([("y", y), ("other", other)]).evaluate(&old.inputs).unwrap();
        assert_close(&floats(&both[0]), &old.expected(&old.inputs), tolerance::ROUNDING, &old.title());
    }
}

#[test]
fn a_size_that_depends_on_the_sample_is_refused() {
    let count = case([node("NonZero", "x", "at"), node("Size", "at", "n"), node("Cast", "n", "y").with("to", 1)])
        .input("x", &[3]);
    assert!(Graph::import(&count.model, &count.inputs).unwrap_err().to_string().contains("depends on the sample"));
}

#[test]
fn an_untranslated_operator_off_the_path_is_no_obstacle() {
    let case = case([node("Atan", "side", "a"), node("Mul", "x a", "y")]).input("x", &[3]).input("side", &[3]);
    let builder = Builder::new();
    let x = builder.input("x", &[3]);
    let y = builder.inline(&case.import(), &[x, builder.typed_input("side", DType::F32, &[3])]).unwrap()[0];
    let graph = builder.finish([("slope", gan_refine::autodiff::gradient(y, x).unwrap())]);
    let expected = floats(&case.inputs[1].1).mapv(f32::atan);
    assert_close(&floats(&graph.evaluate(&case.inputs).unwrap()[0]), &expected, tolerance::ROUNDING, "slope");
}
