//! Names across subgraphs and functions: what a node captures, and inlining without clashes.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use prost::Message;

use super::{
    Model,
    decode::decode,
    proto::{AttributeProto, FunctionProto, GraphProto, NodeProto},
};
use crate::{
    Result,
    error::{ensure, invalid},
};

/// Functions can call each other, so a small file could expand without end.
pub(super) const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 100_000;
const MAX_INLINED_BYTES: usize = 64 << 20;

impl NodeProto {
    /// Every value that the node reads, with those that its subgraphs capture without listing.
    pub fn operands(&self) -> Vec<String> {
        let captured = self.subgraphs().flat_map(captures);
        self.input.iter().cloned().chain(captured).filter(|name| !name.is_empty()).unique().collect()
    }

    /// Renames every value, in subgraphs too.
    pub fn rename(&mut self, new_name: &dyn Fn(&str) -> String) {
        for name in self.input.iter_mut().chain(&mut self.output).filter(|name| !name.is_empty()) {
            *name = new_name(name);
        }
        for graph in self.subgraphs_mut() {
            rename_graph(graph, new_name);
        }
    }

    pub(super) fn subgraphs(&self) -> impl Iterator<Item = &GraphProto> {
        self.attribute.iter().filter_map(|attribute| attribute.g.as_ref())
    }

    pub(super) fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut GraphProto> {
        self.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut())
    }
}

impl Model {
    /// Replaces the `If` at `index` with one of its branches.
    pub fn take_branch(&mut self, index: usize, condition: bool) -> Result<()> {
        let node = &self.nodes[index];
        let branch = node.find(if condition { "then_branch" } else { "else_branch" });
        let mut branch = branch.and_then(|a| a.g.clone()).ok_or_else(|| invalid!("{} has no branch", node.label()))?;
        let captured = captures(&branch);
        let prefix = node.output.join("+");
        rename_graph(&mut branch, &|name| {
            if captured.iter().any(|outer| outer == name) { name.into() } else { format!("{prefix}/{name}") }
        });
        let results = branch.output.iter().zip(&node.output);
        branch.node.extend(results.map(|(inner, outer)| NodeProto::new("Identity", [inner.name()], [outer])));
        for weight in &branch.initializer {
            self.weights.insert(weight.name().into(), decode(weight)?);
        }
        self.nodes.splice(index..=index, branch.node);
        self.hoist_constants()
    }
}

fn captures(graph: &GraphProto) -> Vec<String> {
    let mut local: HashSet<&str> = graph.input.iter().map(|input| input.name()).collect();
    local.extend(graph.initializer.iter().map(|weight| weight.name()));
    local.extend(graph.node.iter().flat_map(NodeProto::results).map(String::as_str));
    let read = graph.node.iter().flat_map(NodeProto::operands).chain(graph.output.iter().map(|o| o.name().into()));
    read.filter(|name| !local.contains(name.as_str())).collect()
}

fn rename_graph(graph: &mut GraphProto, new_name: &dyn Fn(&str) -> String) {
    let ports = graph.input.iter_mut().chain(&mut graph.output).map(|port| &mut port.name);
    for name in ports.chain(graph.initializer.iter_mut().map(|weight| &mut weight.name)).flatten() {
        *name = new_name(name);
    }
    graph.node.iter_mut().for_each(|node| node.rename(new_name));
}

/// Replaces calls to a model's own functions with their bodies.
pub(super) struct Inliner<'a> {
    functions: HashMap<(&'a str, &'a str, &'a str), &'a FunctionProto>,
    visited: usize,
    copied_bytes: usize,
}

impl<'a> Inliner<'a> {
    pub fn new(functions: &'a [FunctionProto]) -> Self {
        let functions = functions.iter().map(|f| ((f.domain(), f.name(), f.overload()), f)).collect();
        Self { functions, visited: 0, copied_bytes: 0 }
    }

    pub fn inline(&mut self, nodes: Vec<NodeProto>, depth: usize) -> Result<Vec<NodeProto>> {
        ensure!(depth <= MAX_DEPTH, "its functions and graphs nest deeper than the limit of {MAX_DEPTH}");
        let mut inlined = Vec::new();
        for mut node in nodes {
            self.visited += 1;
            ensure!(self.visited <= MAX_NODES, "it has more than the limit of {MAX_NODES} nodes");
            if let Some(function) = self.functions.get(&(node.domain(), node.op_type(), node.overload())) {
                // Each node of the body may take over the call's names and attributes.
                self.copied_bytes += function.encoded_len() + function.node.len() * node.encoded_len();
                ensure!(self.copied_bytes <= MAX_INLINED_BYTES, "its functions expand beyond the limit of 64 MiB");
                let body = instantiate(function, &node, &format!("{:.64}#{}", function.name(), self.visited));
                inlined.extend(self.inline(body, depth + 1)?);
                continue;
            }
            for graph in node.subgraphs_mut() {
                graph.node = self.inline(std::mem::take(&mut graph.node), depth + 1)?;
            }
            inlined.push(node);
        }
        Ok(inlined)
    }
}

fn instantiate(function: &FunctionProto, call: &NodeProto, prefix: &str) -> Vec<NodeProto> {
    let new_name = |name: &str| match function.input.iter().position(|formal| formal == name) {
        Some(index) => call.input.get(index).cloned().unwrap_or_default(),
        None => format!("{prefix}/{name}"),
    };
    let mut body = function.node.clone();
    for node in &mut body {
        node.rename(&new_name);
        bind_attributes(node, function, call);
    }
    let results = function.output.iter().zip(&call.output).filter(|(_, outer)| !outer.is_empty());
    body.extend(results.map(|(inner, outer)| NodeProto::new("Identity", [new_name(inner)], [outer])));
    body
}

fn bind_attributes(node: &mut NodeProto, function: &FunctionProto, call: &NodeProto) {
    for inner in node.subgraphs_mut().flat_map(|graph| &mut graph.node) {
        bind_attributes(inner, function, call);
    }
    let bind = |attribute: AttributeProto| match attribute.ref_attr_name() {
        "" => Some(attribute),
        formal => {
            let value = call.find(formal).or_else(|| function.attribute_proto.iter().find(|a| a.name() == formal))?;
            Some(AttributeProto { name: attribute.name.clone(), ..value.clone() })
        }
    };
    node.attribute = std::mem::take(&mut node.attribute).into_iter().filter_map(bind).collect();
}
