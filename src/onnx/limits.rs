//! What a model may ask for. Each limit is checked before the memory or the time is spent.

use prost::{
    bytes::Buf,
    encoding::{WireType, decode_key, decode_varint},
};

use super::{
    Model, NodeProto,
    decode::element_count,
    proto::{GraphProto, TensorProto},
};
use crate::{Result, error::ensure};

/// The size of the largest protobuf message.
pub(super) const MAX_BYTES: usize = i32::MAX as usize;
/// As `f32`, these fill that message.
const MAX_WEIGHTS: usize = 1 << 29;
/// Two bytes of a file can decode to a thousand.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_TRIPS: i64 = 10_000;
/// The decoder's own limit.
const MAX_NESTING: usize = 100;
/// The field number of a tensor's raw data.
const RAW_DATA: u32 = 9;

/// Counts the messages and strings of a file without decoding them.
pub(super) fn check_entries(file: &[u8]) -> Result<()> {
    let mut count = 0;
    count_entries(file, 0, &mut count);
    ensure!(count <= MAX_ENTRIES, "it has more than the limit of {MAX_ENTRIES} nodes, names and attributes");
    Ok(())
}

/// Without the schema, anything may be a message. What is none soon fails to parse.
fn count_entries(mut message: &[u8], depth: usize, count: &mut usize) -> Option<()> {
    while *count <= MAX_ENTRIES && depth <= MAX_NESTING {
        let (field, kind) = decode_key(&mut message).ok()?;
        match kind {
            WireType::Varint => drop(decode_varint(&mut message).ok()?),
            WireType::ThirtyTwoBit => drop(message.try_get_u32().ok()?),
            WireType::SixtyFourBit => drop(message.try_get_u64().ok()?),
            WireType::StartGroup | WireType::EndGroup => {}
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                let inner = message.split_off(..length)?;
                *count += 1;
                if field != RAW_DATA {
                    count_entries(inner, depth + 1, count);
                }
            }
        }
    }
    None
}

/// Many tensors can name the same external bytes, so the size of the files says nothing.
pub(super) fn check_weights(graph: &GraphProto) -> Result<()> {
    let declared = |tensor: &TensorProto| element_count(tensor).unwrap_or(0);
    let total = tensors(graph).into_iter().map(declared).fold(0, usize::saturating_add);
    ensure!(total <= MAX_WEIGHTS, "it declares {total} weights, over the limit of {MAX_WEIGHTS}");
    Ok(())
}

fn tensors(graph: &GraphProto) -> Vec<&TensorProto> {
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    let inner = graph.node.iter().flat_map(NodeProto::subgraphs).flat_map(tensors);
    graph.initializer.iter().chain(attributes.filter_map(|attribute| attribute.t.as_ref())).chain(inner).collect()
}

/// Exporters write a loop only over a few rows or layers.
pub(super) fn check_loops(model: &Model) -> Result<()> {
    fn hides_loop(node: &NodeProto) -> bool {
        node.subgraphs().flat_map(|graph| &graph.node).any(|inner| inner.is("Loop") || hides_loop(inner))
    }
    let is_bounded = |trips: &String| {
        let stated = model.weights.get(trips).and_then(|trips| trips.integers());
        !trips.is_empty() && stated.iter().flatten().all(|&trips| trips <= MAX_TRIPS)
    };
    for node in &model.nodes {
        ensure!(
            !hides_loop(node) && (!node.is("Loop") || node.input.first().is_some_and(is_bounded)),
            "{} has a loop that is nested, open-ended or over the limit of {MAX_TRIPS} turns. Export it by tracing",
            node.label()
        );
    }
    Ok(())
}
