//! The table of cases. An input named `_` is left out.

use gan_refine::onnx::{NodeProto, Tensor};
use ndarray::{Array4, array};

use super::{Case, case};
use crate::support::node;

const IMAGE: &[usize] = &[2, 3, 4, 5];

fn unary(op_type: &str) -> NodeProto {
    node(op_type, "x", "y")
}

fn on_image(node: NodeProto) -> Case {
    case([node]).input("x", IMAGE)
}

fn text(value: &str) -> String {
    value.into()
}

pub fn pointwise() -> Vec<Case> {
    let mut cases = Vec::new();
    let any_sign = ["Neg", "Abs", "Exp", "Erf", "Sin", "Cos", "Tanh", "Sigmoid", "Softplus", "Identity", "Dropout"];
    cases.extend(any_sign.map(|op| case([unary(op)]).input("x", &[3, 4])));
    cases.extend(["Reciprocal", "Sqrt", "Log"].map(|op| case([unary(op)]).positive("x", &[3, 4])));
    for op in ["Add", "Sub", "Mul", "Min", "Max", "Sum", "Mean"] {
        cases.push(case([node(op, "a b", "y")]).input("a", &[2, 1, 4]).input("b", &[3, 1]));
    }
    for op in ["Div", "Pow"] {
        cases.push(case([node(op, "a b", "y")]).positive("a", &[4]).positive("b", &[3, 1]));
    }
    for op in ["Sign", "Floor", "Ceil", "Round"] {
        cases.push(case([node(op, "x", "flat"), node("Mul", "x flat", "y")]).input("x", &[7]));
    }
    for op in ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"] {
        cases.push(case([node(op, "a b", "c"), node("Where", "c a b", "y")]).input("a", &[3, 1]).input("b", &[4]));
    }
    for op in ["And", "Or", "Xor"] {
        let logic = [node("IsNaN", "a", "n"), node("Not", "n", "t"), node("Less", "a b", "l"), node(op, "t l", "c")];
        cases.push(case(logic.into_iter().chain([node("Where", "c a b", "y")])).input("a", &[5]).input("b", &[5]));
    }
    let through_integers =
        [node("Cast", "x", "i").with("to", 7), node("CastLike", "i x", "f"), node("Mul", "x f", "y")];
    cases.extend([
        case(through_integers).input("x", &[7]),
        case([node("Mul", "x x", "s"), node("Sum", "s x s", "y")]).input("x", &[5]),
        case([node("Pow", "x p", "y")]).input("x", &[5]).constant("p", 2.0f32),
        case([node("Pow", "x p", "y")]).input("x", &[5]).constant("p", 3i64),
        case([unary("Clip").with("min", -0.5).with("max", 1.0)]).input("x", &[9]).opset(9),
        case([node("Clip", "x low high", "y")]).input("x", &[9]).constant("low", -1.0f32).constant("high", 0.6f32),
        case([node("Clip", "x _ high", "y")]).input("x", &[9]).constant("high", 0.6f32),
        case([node("Clip", "x low", "y")]).input("x", &[9]).input("low", &[]),
        case([node("Dropout", "x", "y mask").with("ratio", 0.3)]).input("x", &[4]).opset(10),
        case([node("Dropout", "x", "y mask").with("ratio", 0.3)]).input("x", &[4]).opset(9),
    ]);
    cases
}

pub fn activations() -> Vec<Case> {
    let plain = ["Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Gelu", "Mish", "Softsign", "HardSigmoid", "HardSwish"];
    let tuned = [
        unary("LeakyRelu").with("alpha", 0.2),
        unary("LeakyRelu").with("alpha", -0.5),
        unary("LeakyRelu").with("alpha", 2.0),
        unary("Elu").with("alpha", 0.5),
        unary("Celu").with("alpha", 2.0),
        unary("Gelu").with("approximate", text("tanh")),
        unary("HardSigmoid").with("alpha", 0.7).with("beta", 0.4),
    ];
    let mut cases: Vec<_> =
        plain.map(unary).into_iter().chain(tuned).map(|n| case([n]).input("x", &[3, 4]).opset(20)).collect();
    cases.push(case([node("PRelu", "x slope", "y")]).input("x", IMAGE).input("slope", &[3, 1, 1]));
    for op in ["Softmax", "LogSoftmax"] {
        cases.extend([on_image(unary(op)), on_image(unary(op)).opset(11), on_image(unary(op).with("axis", 1))]);
    }
    cases.extend(
        [11, 13].map(|opset| case([node("Hardmax", "x", "h"), node("Mul", "x h", "y")]).input("x", IMAGE).opset(opset)),
    );
    cases
}

pub fn movement() -> Vec<Case> {
    let split = |split: NodeProto| case([split, node("Concat", "b a b", "y").with("axis", -1)]).input("x", IMAGE);
    let slice = |bounds: [&[i64]; 4]| {
        let named = ["starts", "ends", "axes", "steps"].into_iter().zip(bounds);
        named.fold(on_image(node("Slice", "x starts ends axes steps", "y")), |case, (name, list)| case.ints(name, list))
    };
    let blocks =
        |mode| case([unary("DepthToSpace").with("blocksize", 2).with("mode", text(mode))]).input("x", &[2, 8, 2, 3]);
    vec![
        on_image(node("Reshape", "x shape", "y")).ints("shape", &[0, -1, 2]),
        case([node("Shape", "x", "s"), node("Reshape", "w s", "r"), node("Mul", "r x", "y")])
            .input("x", &[2, 3])
            .input("w", &[6]),
        on_image(unary("Flatten").with("axis", 2)),
        case([unary("Squeeze").with("axes", vec![1])]).input("x", &[2, 1, 3]).opset(11),
        on_image(node("Unsqueeze", "x axes", "y")).ints("axes", &[-1, 1]),
        case([node("Expand", "x shape", "y")]).input("x", &[3, 1]).ints("shape", &[2, 1, 4]),
        case([node("Tile", "x repeats", "y")]).input("x", &[2, 3, 1]).ints("repeats", &[2, 1, 3]),
        on_image(unary("Transpose").with("perm", vec![2, 0, 3, 1])),
        on_image(unary("Transpose")),
        split(node("Split", "x", "a b").with("axis", 3).with("split", vec![1, 4])).opset(11),
        split(node("Split", "x sizes", "a b").with("axis", -1)).ints("sizes", &[3, 2]).opset(13),
        split(node("Split", "x", "a b").with("axis", 3).with("num_outputs", 2)),
        on_image(unary("Slice").with("starts", vec![1, -3]).with("ends", vec![2, 99]).with("axes", vec![0, 3]))
            .opset(9),
        slice([&[1, 0], &[i64::MAX, -1], &[-1, 2], &[3, 2]]),
        slice([&[-1, 99], &[i64::MIN, 0], &[3, 2], &[-2, -1]]),
        on_image(node("Gather", "x i", "y").with("axis", 2)).constant("i", array![[3i64, 0], [-1, 3]]),
        on_image(node("Gather", "x i", "y").with("axis", -1)).constant("i", -2i32),
        blocks("DCR"),
        blocks("CRD"),
        case([unary("SpaceToDepth").with("blocksize", 2)]).input("x", &[2, 3, 2, 4]),
    ]
}

pub fn padding() -> Vec<Case> {
    let pads = [0, 0, 2, 1, 0, 0, 0, 3];
    let mode = |mode| on_image(node("Pad", "x pads", "y").with("mode", text(mode))).ints("pads", &pads).opset(19);
    let mut cases = Vec::from(["constant", "reflect", "edge", "wrap"].map(mode));
    cases.extend([
        on_image(unary("Pad").with("pads", pads.to_vec()).with("value", 0.5)).opset(9),
        on_image(node("Pad", "x pads value axes", "y"))
            .ints("pads", &[-1, 2, 1, -2])
            .input("value", &[])
            .ints("axes", &[-1, 2]),
    ]);
    cases
}

pub fn reductions() -> Vec<Case> {
    let mut cases = Vec::from(["GlobalAveragePool", "GlobalMaxPool", "ReduceMean"].map(|op| on_image(unary(op))));
    for op in
        ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"].map(|op| format!("Reduce{op}"))
    {
        cases
            .push(case([unary(&op).with("axes", vec![-1, 0]).with("keepdims", 0)]).positive("x", &[2, 3, 4]).opset(11));
        cases.push(case([node(&op, "x axes", "y")]).positive("x", &[2, 3, 4]).ints("axes", &[1]));
    }
    cases.push(on_image(unary("ReduceSum").with("noop_with_empty_axes", 1)));
    cases
}

pub fn norms() -> Vec<Case> {
    let affine = |node: NodeProto, x: &[usize], each: &[usize]| {
        case([node]).input("x", x).input("scale", each).input("bias", each)
    };
    let batch = |x| {
        affine(node("BatchNormalization", "x scale bias mean var", "y").with("epsilon", 0.1), x, &[3])
            .input("mean", &[3])
            .positive("var", &[3])
    };
    let group = node("GroupNormalization", "x scale bias", "y").with("num_groups", 2);
    vec![
        batch(IMAGE).opset(9),
        batch(&[4, 3]).opset(15),
        affine(node("InstanceNormalization", "x scale bias", "y"), IMAGE, &[3]),
        affine(node("LayerNormalization", "x scale bias", "y").with("axis", -2), IMAGE, &[4, 5]),
        affine(group, &[2, 6, 2, 3], &[6]).opset(21),
        case([node("RMSNormalization", "x scale", "y")]).input("x", &[3, 5]).input("scale", &[5]).opset(23),
        on_image(unary("LpNormalization").with("axis", 1)),
        on_image(unary("LpNormalization").with("p", 1)),
    ]
}

pub fn indexing() -> Vec<Case> {
    let indexed = |node: NodeProto, indices: Tensor| case([node]).input("x", &[2, 3, 4]).constant("i", indices);
    let (rows, elements) = (|| array![[1i64, -1], [0, 0]].into(), || array![[[2i64, 0]], [[-1, 1]]].into());
    let scatter = |op: &str| node(op, "x i u", "y");
    vec![
        indexed(node("GatherElements", "x i", "y").with("axis", 1), elements()),
        indexed(node("GatherND", "x i", "y"), rows()),
        indexed(node("GatherND", "x i", "y").with("batch_dims", 1), rows()),
        indexed(scatter("ScatterND"), rows()).input("u", &[2, 4]),
        indexed(scatter("ScatterND").with("reduction", text("add")), rows()).input("u", &[2, 4]),
        indexed(scatter("ScatterElements").with("axis", -1), elements()).input("u", &[2, 1, 2]),
        indexed(scatter("ScatterElements").with("axis", 2).with("reduction", text("add")), array![[[3i64, 3]]].into())
            .input("u", &[1, 1, 2]),
        indexed(scatter("Scatter").with("axis", 1), array![[[2i64, 0]]].into()).input("u", &[1, 1, 2]).opset(9),
    ]
}

pub fn einstein_sums() -> Vec<Case> {
    let einsum = |equation: &str, shapes: &[&[usize]]| {
        let names = &["a", "b", "c"][..shapes.len()];
        let sum = case([node("Einsum", &names.join(" "), "y").with("equation", text(equation))]);
        names.iter().zip(shapes).fold(sum, |case, (name, shape)| case.input(name, shape))
    };
    vec![
        einsum("nck,nqk->ncq", &[&[2, 3, 4], &[2, 5, 4]]),
        einsum("ijk->ki", &[&[2, 3, 4]]),
        einsum("kj,ji", &[&[2, 3], &[3, 4]]),
        einsum("i, j -> ji", &[&[2], &[3]]),
        einsum("...ij,...jk", &[&[2, 2, 3], &[2, 3, 4]]),
        einsum("b...c,c->...", &[&[2, 3, 2, 4], &[4]]),
        einsum("bi,oij,bj->bo", &[&[2, 3], &[5, 3, 4], &[2, 4]]),
    ]
}

pub fn products() -> Vec<Case> {
    let matmul = |a, b| case([node("MatMul", "a b", "y")]).input("a", a).input("b", b);
    let scaled = node("Gemm", "a b c", "y").with("transA", 1).with("alpha", 0.5).with("beta", 2.0);
    vec![
        matmul(&[2, 3], &[3, 4]),
        matmul(&[2, 1, 2, 3], &[3, 3, 4]),
        matmul(&[3], &[2, 3, 4]),
        matmul(&[2, 4, 3], &[3]),
        case([node("MatMul", "a a", "y")]).input("a", &[3, 3]),
        case([scaled]).input("a", &[3, 2]).input("b", &[3, 4]).input("c", &[2, 1]),
        case([node("Gemm", "a b", "y").with("transB", 1)]).input("a", &[2, 3]).input("b", &[4, 3]),
    ]
}

/// `convolution.rs` adds random geometries.
pub fn convolutions() -> Vec<Case> {
    let strided = |op| node(op, "x w bias", "y").with("strides", vec![2, 3]);
    let forward = |node, w| case([node]).input("x", &[2, 4, 5, 7]).input("w", w).input("bias", &[6]);
    let transposed = |node, w| case([node]).input("x", &[2, 4, 3, 2]).input("w", w).input("bias", &[8]);
    let mut cases = vec![
        forward(strided("Conv").with("pads", vec![0, 2, 1, 0]), &[6, 4, 3, 2]),
        forward(strided("Conv").with("group", 2).with("dilations", vec![2, 1]), &[6, 2, 2, 3]),
        forward(node("Conv", "x w bias", "y"), &[6, 4, 5, 7]),
        transposed(
            strided("ConvTranspose").with("pads", vec![1, 0, 0, 2]).with("output_padding", vec![1, 2]),
            &[4, 8, 3, 4],
        ),
        transposed(strided("ConvTranspose").with("group", 2).with("output_shape", vec![6, 6]), &[4, 4, 3, 4]),
        case([node("ConvTranspose", "x w", "y")]).input("x", &[2, 3, 1, 1]).input("w", &[3, 2, 4, 3]),
        case([node("Conv", "x w", "y").with("strides", vec![2])]).input("x", &[2, 8, 9]).input("w", &[3, 8, 3]),
        case([node("Conv", "x w", "y").with("strides", vec![2, 1, 2])])
            .input("x", &[1, 8, 3, 2, 4])
            .input("w", &[2, 8, 2, 1, 2]),
    ];
    for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"] {
        cases.push(forward(strided("Conv").with("auto_pad", text(mode)), &[6, 4, 4, 2]));
        cases.push(transposed(strided("ConvTranspose").with("auto_pad", text(mode)), &[4, 8, 3, 4]));
    }
    cases
}

pub fn pooling() -> Vec<Case> {
    let mut cases = Vec::new();
    for op in ["MaxPool", "AveragePool"] {
        let pool = |kernel: [i64; 2], strides: [i64; 2]| {
            unary(op).with("kernel_shape", kernel.to_vec()).with("strides", strides.to_vec())
        };
        cases.extend([
            on_image(pool([2, 5], [2, 5])),
            on_image(pool([3, 2], [1, 2]).with("pads", vec![1, 0, 2, 1])),
            on_image(pool([3, 2], [2, 2]).with("ceil_mode", 1)),
            on_image(pool([3, 2], [2, 2]).with("auto_pad", text("SAME_UPPER"))),
            on_image(pool([2, 2], [1, 2]).with("dilations", vec![2, 1])).opset(19),
        ]);
    }
    let dilated = unary("MaxPool").with("kernel_shape", vec![3]).with("strides", vec![2]).with("dilations", vec![2]);
    let counting = unary("AveragePool")
        .with("kernel_shape", vec![3, 3])
        .with("count_include_pad", 1)
        .with("pads", vec![1, 0, 1, 2]);
    cases.extend([
        on_image(counting.clone()),
        on_image(counting.with("strides", vec![2, 2]).with("ceil_mode", 1)).opset(19),
        on_image(node("MaxPool", "x", "y unread").with("kernel_shape", vec![2, 2])),
        case([dilated.with("pads", vec![2, 2]).with("ceil_mode", 1)]).input("x", &[1, 2, 6]),
    ]);
    cases
}

pub fn resizing() -> Vec<Case> {
    let scaled = |node: NodeProto, h: f32, w: f32| on_image(node).constant("scales", vec![1.0, 1.0, h, w]);
    let by_scales = |mode| node("Resize", "x _ scales", "y").with("mode", text(mode));
    let by_sizes = |mode| node("Resize", "x _ _ sizes", "y").with("mode", text(mode));
    let mut cases = vec![
        scaled(node("Upsample", "x scales", "y"), 2.0, 3.0).opset(9),
        scaled(node("Resize", "x scales", "y").with("mode", text("linear")), 2.0, 1.5).opset(10),
        scaled(node("Resize", "x roi scales", "y"), 2.0, 2.0).constant("roi", Vec::<f32>::new()).opset(11),
        scaled(by_scales("nearest"), 1.7, 0.5),
        scaled(by_scales("cubic"), 2.0, 1.0),
        scaled(by_scales("linear"), 2.0, 1.15),
        scaled(by_scales("linear"), 1.1, 1.15),
        on_image(by_sizes("linear").with("axes", vec![3, 2]).with("antialias", 1)).ints("sizes", &[2, 3]),
        on_image(by_sizes("nearest")).ints("sizes", &[2, 6, 8, 5]),
    ];
    for rule in ["half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric"] {
        cases.push(
            on_image(by_sizes("linear").with("coordinate_transformation_mode", text(rule)))
                .ints("sizes", &[2, 3, 7, 10]),
        );
    }
    cases
}

/// Forms that run but have no gradient, and what the message says.
pub fn opaque() -> Vec<(Case, &'static str)> {
    let sparse = node("Conv", "x w", "y").with("strides", vec![4, 5]);
    let crop = node("Resize", "x roi _ sizes", "y").with("coordinate_transformation_mode", text("tf_crop_and_resize"));
    vec![
        (on_image(unary("Atan")), "that operator has no gradient rule"),
        (on_image(unary("ReduceProd").with("axes", vec![1])).opset(11), "no gradient rule"),
        (on_image(unary("Pad").with("pads", vec![0, 0, -5, 0, 0, 0, 3, 0])).opset(9), "this form"),
        (
            on_image(sparse.with("auto_pad", text("SAME_UPPER"))).constant("w", Array4::<f32>::ones((1, 3, 1, 1))),
            "this form",
        ),
        (on_image(node("ReverseSequence", "x lengths", "y")).ints("lengths", &[2, 1, 2]), "no gradient rule"),
        (on_image(node("TopK", "x", "y i").with("k", 2)).opset(9), "no gradient rule"),
        (
            on_image(crop)
                .constant("roi", vec![0.0f32, 0.0, 0.1, 0.2, 1.0, 1.0, 0.9, 0.8])
                .ints("sizes", &[2, 3, 2, 2]),
            "this form",
        ),
    ]
}
