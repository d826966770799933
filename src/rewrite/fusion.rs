//! Joins element-wise operators, and sums of them, into chains that pass over memory once.
//!
//! A value that is cheap to make again from one stored value is never stored. So a backward pass keeps one value for
//! each layer, and remakes the activation and its slope from that.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use itertools::Itertools;

use crate::{
    Result,
    graph::{Graph, Id, Op},
    kernel::{Chain, Function, Instruction},
    onnx::DType,
};

/// The most functions that are applied again to spare a stored value, and the most behind any one value.
const MAX_REPEATED: usize = 8;
const MAX_LENGTH: usize = 64;

/// A node that a chain can compute: its first operand, combined with each of the others in turn.
struct Link {
    first: Id,
    then: Vec<(Function, Id)>,
    /// The shape over which it is computed, which a sum's result does not have.
    space: Vec<usize>,
}

/// The stored values that a value is made from, and the functions on the way.
#[derive(Clone, Default)]
struct Making {
    sources: BTreeSet<Id>,
    length: usize,
}

struct Fusion<'g> {
    graph: &'g Graph,
    links: Vec<Option<Link>>,
    /// Whether something other than a link over the value's own shape reads it.
    is_needed_whole: Vec<bool>,
    readers: Vec<usize>,
}

/// Constants must have been folded.
pub fn fuse(graph: &Graph) -> Result<Graph> {
    let fusion = Fusion::new(graph);
    let stored = fusion.stored_values();
    let chains: HashMap<Id, Vec<Id>> = fusion.groups(&stored).into_iter().map(|group| (group[0], group)).collect();
    let mut made: HashMap<Id, Id> = HashMap::new();
    graph.rewrite(|rebuild, id| {
        if let Some(group) = chains.get(&id) {
            let is_read_outside = |member: &Id| {
                fusion.is_needed_whole[*member]
                    || stored.iter().any(|(other, making)| !group.contains(other) && making.sources.contains(member))
            };
            let outputs = group.iter().copied().filter(is_read_outside).collect_vec();
            let sources = group.iter().flat_map(|member| &stored[member].sources);
            let inputs = sources.copied().filter(|source| !group.contains(source)).unique().collect_vec();
            let operands = inputs.iter().map(|&input| rebuild.copy_of(input)).collect_vec();
            let results = rebuild.builder.kernel(Arc::new(fusion.chain(&inputs, &outputs)), &operands);
            made.extend(outputs.into_iter().zip(results.iter().map(|result| result.id())));
        }
        Ok(made.get(&id).map(|&value| rebuild.builder.var(value)))
    })
}

impl<'g> Fusion<'g> {
    fn new(graph: &'g Graph) -> Self {
        let mut links = graph.nodes().map(|(id, _)| Link::of(graph, id)).collect_vec();
        let (mut is_needed_whole, mut readers) = (vec![false; links.len()], vec![0; links.len()]);
        graph.outputs().iter().for_each(|(_, id)| is_needed_whole[*id] = true);
        for (id, node) in graph.nodes().rev() {
            match &links[id] {
                // Such as a comparison, which a link looks through.
                _ if !is_needed_whole[id] && readers[id] == 0 => links[id] = None,
                None => node.inputs.iter().for_each(|&input| is_needed_whole[input] = true),
                Some(link) => link.operands().for_each(|operand| {
                    readers[operand] += 1;
                    is_needed_whole[operand] |=
                        graph.node(operand).shape != link.space || matches!(graph.node(operand).op, Op::Sum(_));
                }),
            }
        }
        Self { graph, links, is_needed_whole, readers }
    }

    fn link(&self, id: Id) -> &Link {
        self.links[id].as_ref().expect("only links are in chains")
    }

    /// Whether reading a value costs a pass over memory.
    fn is_large(&self, id: Id, space: &[usize]) -> bool {
        !self.graph.node(id).constant && self.graph.node(id).shape == space
    }

    /// The links whose values are kept.
    fn stored_values(&self) -> HashMap<Id, Making> {
        let (mut stored, mut inlined) = (HashMap::new(), HashMap::<Id, Making>::new());
        for (id, link) in self.links.iter().enumerate().filter_map(|(id, link)| Some((id, link.as_ref()?))) {
            let mut making = Making { length: link.then.len(), ..Making::default() };
            for operand in link.operands() {
                let inner = inlined.get(&operand);
                making.sources.extend(inner.map_or_else(|| [operand].into(), |inner| inner.sources.clone()));
                making.length += inner.map_or(0, |inner| inner.length);
            }
            let large = making.sources.iter().filter(|&&source| self.is_large(source, &link.space)).count();
            let is_cheap =
                large <= 1 && making.length <= MAX_REPEATED || self.readers[id] == 1 && making.length < MAX_LENGTH;
            if is_cheap && !self.is_needed_whole[id] { &mut inlined } else { &mut stored }.insert(id, making);
        }
        stored
    }

    /// Stored values that read the same memory, and can all be made when the first of them is.
    fn groups(&self, stored: &HashMap<Id, Making>) -> Vec<Vec<Id>> {
        let mut groups: Vec<Vec<Id>> = Vec::new();
        for &id in stored.keys().sorted() {
            let (space, sources) = (&self.link(id).space, &stored[&id].sources);
            let latest = groups.iter_mut().rfind(|group| self.link(group[0]).space == *space);
            let fits = |group: &&mut Vec<Id>| {
                let is_inside = |source: &Id| group.contains(source) && self.is_large(*source, space);
                let is_shared = |source: &Id| group.iter().any(|member| stored[member].sources.contains(source));
                sources.iter().all(|source| *source < group[0] || is_inside(source))
                    && sources
                        .iter()
                        .any(|source| is_inside(source) || self.is_large(*source, space) && is_shared(source))
            };
            match latest.filter(fits) {
                Some(group) => group.push(id),
                None => groups.push(vec![id]),
            }
        }
        groups
    }

    fn chain(&self, inputs: &[Id], outputs: &[Id]) -> Chain {
        let (mut values, mut instructions) = (inputs.iter().copied().zip(0..).collect(), Vec::new());
        let shape = |&id: &Id| self.graph.node(id).shape.clone();
        let results =
            outputs.iter().map(|id| (self.emit(*id, inputs.len(), &mut values, &mut instructions), shape(id)));
        let results = results.collect_vec();
        Chain::new(&self.link(outputs[0]).space, &inputs.iter().map(shape).collect_vec(), instructions, results)
    }

    /// The number of a value in the chain, with the instructions that it needs added.
    fn emit(
        &self,
        id: Id,
        inputs: usize,
        values: &mut HashMap<Id, usize>,
        instructions: &mut Vec<Instruction>,
    ) -> usize {
        if let Some(&value) = values.get(&id) {
            return value;
        }
        let mut value = self.emit(self.link(id).first, inputs, values, instructions);
        for &(function, other) in &self.link(id).then {
            let operands = [value, self.emit(other, inputs, values, instructions)];
            instructions.push(Instruction { function, operands });
            value = inputs + instructions.len() - 1;
        }
        values.insert(id, value);
        value
    }
}

impl Link {
    fn of(graph: &Graph, id: Id) -> Option<Self> {
        use Function::*;
        let node = graph.node(id);
        let (op, inputs) = match node.op {
            Op::Cast(_) if graph.node(node.inputs[0]).dtype == DType::Bool => {
                (&graph.node(node.inputs[0]).op, &graph.node(node.inputs[0]).inputs)
            }
            _ => (&node.op, &node.inputs),
        };
        let is_literal = |id: Id, value: f32| matches!(&graph.node(id).op, Op::Constant(c) if c.0 == value.into());
        let (first, then) = match (op, inputs.as_slice()) {
            (Op::Expand(_) | Op::Sum(_), &[x]) => (x, vec![]),
            (Op::LeakyRelu(slope), &[x]) => (x, vec![(LeakyRelu(slope.0), x)]),
            (Op::Slope(slope), &[x]) => (x, vec![(Slope(slope.0), x)]),
            (Op::Pointwise("Clip"), &[x, low, high]) => (x, vec![(Max, low), (Min, high)]),
            (Op::Pointwise("Pow"), &[x, power]) if is_literal(power, 1.0) => (x, vec![]),
            (Op::Pointwise("Pow"), &[x, power]) if is_literal(power, 2.0) => (x, vec![(Mul, x)]),
            (Op::Pointwise("Greater"), &[a, b]) => (b, vec![(Less, a)]),
            (Op::Pointwise("GreaterOrEqual"), &[a, b]) => (b, vec![(LessOrEqual, a)]),
            (Op::Pointwise(name), &[a, .., b] | &[a @ b]) => (a, vec![(Function::named(name)?, b)]),
            _ => return None,
        };
        let space = if let Op::Sum(_) = op { &graph.node(first).shape } else { &node.shape }.clone();
        let link = Self { first, then, space };
        let is_plain = |id: Id| graph.node(id).dtype == DType::F32 && !graph.node(id).is_empty();
        link.operands().chain([id]).all(is_plain).then_some(link)
    }

    fn operands(&self) -> impl Iterator<Item = Id> + use<> {
        [self.first].into_iter().chain(self.then.iter().map(|(_, other)| *other).collect_vec()).unique()
    }
}
