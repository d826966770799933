//! Reading and writing nodes and their attributes.

use super::proto::{AttributeProto, NodeProto, attribute_proto::AttributeType};

const NAMING: &str = "refine keeps this name";

/// A Rust value that an ONNX attribute can hold.
pub trait Attribute: Sized {
    fn read(proto: &AttributeProto) -> Option<Self>;
    fn write(self) -> AttributeProto;
}

macro_rules! attribute_types {
    ($($rust:ty: $kind:ident, $field:ident, $read:expr, $write:expr;)*) => {$(
        impl Attribute for $rust {
            fn read(proto: &AttributeProto) -> Option<Self> {
                (proto.r#type() == AttributeType::$kind).then(|| $read(proto))
            }

            fn write(self) -> AttributeProto {
                AttributeProto { r#type: Some(AttributeType::$kind.into()), $field: $write(self), ..Default::default() }
            }
        }
    )*};
}

attribute_types! {
    i64: Int, i, AttributeProto::i, Some;
    f32: Float, f, AttributeProto::f, Some;
    Vec<i64>: Ints, ints, |proto: &AttributeProto| proto.ints.clone(), Vec::from;
    Vec<f32>: Floats, floats, |proto: &AttributeProto| proto.floats.clone(), Vec::from;
    String: String, s, |proto: &AttributeProto| String::from_utf8_lossy(proto.s()).into(), |s: String| Some(s.into());
}

impl NodeProto {
    pub fn new(
        op_type: &str,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        outputs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            op_type: Some(op_type.into()),
            input: inputs.into_iter().map(Into::into).collect(),
            output: outputs.into_iter().map(Into::into).collect(),
            ..Default::default()
        }
    }

    /// An identity whose output keeps its name in an imported graph.
    pub fn naming(value: &str, name: &str) -> Self {
        Self { doc_string: Some(NAMING.into()), ..Self::new("Identity", [value], [name]) }
    }

    pub fn is_naming(&self) -> bool {
        self.is("Identity") && self.doc_string() == NAMING
    }

    /// Sets an attribute.
    pub fn with(mut self, name: &str, value: impl Attribute) -> Self {
        self.attribute.retain(|attribute| attribute.name() != name);
        self.attribute.push(AttributeProto { name: Some(name.into()), ..value.write() });
        self
    }

    pub fn find(&self, name: &str) -> Option<&AttributeProto> {
        self.attribute.iter().find(|attribute| attribute.name() == name)
    }

    pub fn get<T: Attribute>(&self, name: &str) -> Option<T> {
        self.find(name).and_then(T::read)
    }

    /// Whether this is the standard operator of that name.
    pub fn is(&self, op_type: &str) -> bool {
        self.domain().is_empty() && self.op_type() == op_type
    }

    pub fn is_any(&self, op_types: &[&str]) -> bool {
        op_types.iter().any(|op_type| self.is(op_type))
    }

    /// The outputs that are not left out.
    pub fn results(&self) -> impl Iterator<Item = &String> {
        self.output.iter().filter(|name| !name.is_empty())
    }

    /// How messages refer to this node.
    pub fn label(&self) -> String {
        match (self.name(), self.results().next()) {
            ("", Some(output)) => format!("the {} node that computes `{output}`", self.op_type()),
            (name, _) => format!("node `{name}` ({})", self.op_type()),
        }
    }
}
