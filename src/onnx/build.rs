//! Cargo build script: turns the ONNX schema into Rust types, with no `protoc` needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/onnx/onnx.proto");
    let schema = protox::compile(["onnx.proto"], ["src/onnx"])?;
    prost_build::Config::new()
        .bytes([".onnx.TensorProto.raw_data"])
        // They are rare, and would make every attribute twice as large.
        .boxed(".onnx.AttributeProto.sparse_tensor")
        .boxed(".onnx.AttributeProto.tp")
        .disable_comments(["."])
        .compile_fds(schema)?;
    Ok(())
}
