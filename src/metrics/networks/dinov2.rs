//! DINOv2-small (Oquab et al., 2023), with the tensor names of Hugging Face Transformers.

use ndarray::array;

use super::weights::Weights;
use crate::{
    Result,
    graph::Var,
    onnx::{Model, NodeProto, Port},
    runtime,
};

pub(super) const SIDE: usize = 224;
const PATCH: usize = 14;
const WIDTH: usize = 384;
const HEADS: usize = 6;
const LAYERS: usize = 12;
/// The patches along a side of the pictures that it was trained on.
const TRAINED_GRID: usize = 37;
const EPSILON: f32 = 1e-6;

/// From pixels of 0 to 1 to the class token.
pub(super) fn apply<'g>(x: Var<'g>, weights: &Weights) -> Result<Var<'g>> {
    let (builder, rows) = (x.builder(), x.size(0));
    let get = |name: &str, shape: &[usize]| weights.get(builder, name, shape);
    let linear = |x: Var<'g>, name: &str, outputs: usize| -> Result<Var<'g>> {
        let weight = get(&format!("{name}.weight"), &[outputs, x.size(1)])?;
        Ok(x.matmul(weight.t()) + get(&format!("{name}.bias"), &[outputs])?)
    };
    let norm = |x: Var<'g>, name: &str| -> Result<Var<'g>> {
        Ok(x.standardise(&[1], EPSILON) * get(&format!("{name}.weight"), &[WIDTH])?
            + get(&format!("{name}.bias"), &[WIDTH])?)
    };

    let [mean, deviation] =
        [array![0.485f32, 0.456, 0.406], array![0.229, 0.224, 0.225]].map(|v| builder.constant(v).along(1, 4));
    let kernel = get("embeddings.patch_embeddings.projection.weight", &[WIDTH, 3, PATCH, PATCH])?;
    let patches = ((x - mean) / deviation).conv(kernel, x.window(&[PATCH; 2], PATCH, &[0, 0])).merge_axes(2..4).t()
        + get("embeddings.patch_embeddings.projection.bias", &[WIDTH])?;
    let class = get("embeddings.cls_token", &[1, 1, WIDTH])?.expand(&[rows, 1, WIDTH]);
    let positions = positions(get("embeddings.position_embeddings", &[1, 1 + TRAINED_GRID * TRAINED_GRID, WIDTH])?)?;
    let mut tokens = (Var::concat(&[class, patches], 1) + positions).merge_axes(0..2);
    let class_tokens = |tokens: Var<'g>| tokens.rows(rows).narrow(1, 0..WIDTH);

    for layer in 0..LAYERS {
        let name = |part: &str| format!("encoder.layer.{layer}.{part}");
        let heads = |x: Var<'g>, part: &str| -> Result<Var<'g>> {
            let projected = linear(x, &name(&format!("attention.attention.{part}")), WIDTH)?;
            Ok(projected.reshape(&[rows, x.size(0) / rows, HEADS, WIDTH / HEADS]).swap_axes(1, 2))
        };
        let normed = norm(tokens, &name("norm1"))?;
        // Only the class token of the last layer is ever read.
        let asking = if layer + 1 == LAYERS { class_tokens(normed) } else { normed };
        tokens = if layer + 1 == LAYERS { class_tokens(tokens) } else { tokens };
        let affinity = (heads(asking, "query")? / ((WIDTH / HEADS) as f32).sqrt()).matmul(heads(normed, "key")?.t());
        let mixed = affinity.softmax(&[3]).matmul(heads(normed, "value")?).swap_axes(1, 2).reshape(&tokens.shape());
        tokens = tokens
            + linear(mixed, &name("attention.output.dense"), WIDTH)? * get(&name("layer_scale1.lambda1"), &[WIDTH])?;

        let hidden = linear(norm(tokens, &name("norm2"))?, &name("mlp.fc1"), 4 * WIDTH)?.gelu();
        tokens = tokens + linear(hidden, &name("mlp.fc2"), WIDTH)? * get(&name("layer_scale2.lambda1"), &[WIDTH])?;
    }
    norm(tokens, "layernorm")
}

/// The position embeddings of the patches, resized bicubically to our smaller grid.
fn positions(trained: Var<'_>) -> Result<Var<'_>> {
    let (builder, grid) = (trained.builder(), (SIDE / PATCH) as i64);
    let planes = trained.narrow(1, 1..trained.size(1)).t().split_axis(2, &[TRAINED_GRID; 2]);
    let model = Model {
        nodes: vec![NodeProto::new("Resize", ["x", "", "", "sizes"], ["y"]).with("mode", String::from("cubic"))],
        weights: [("sizes".into(), vec![1, WIDTH as i64, grid, grid].into())].into(),
        outputs: vec![Port::untyped("y")],
        opsets: [(String::new(), 18)].into(),
        ..Default::default()
    };
    let resized = runtime::evaluate(&model, &[("x", planes.evaluate()?)])?.remove(0);
    Ok(Var::concat(&[trained.narrow(1, 0..1), builder.constant(resized).merge_axes(2..4).t()], 1))
}
