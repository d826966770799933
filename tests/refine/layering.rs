//! Dependencies run one way.

use std::{fs, path::Path};

use walkdir::WalkDir;

#[test]
fn a_module_uses_only_earlier_ones_and_only_the_runtime_names_ort() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declarations = fs::read_to_string(root.join("lib.rs")).unwrap();
    let modules: Vec<_> =
        declarations.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    assert!(modules.len() > 10);
    for (place, module) in modules.iter().enumerate() {
        let files = WalkDir::new(root.join(module)).into_iter().flatten();
        for file in files.filter(|file| file.path().extension() == Some("rs".as_ref())) {
            let text = fs::read_to_string(file.path()).unwrap();
            let text = text.lines().filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n");
            // What a grouped import takes from the crate's root is indented once.
            let group =
                text.split_once("use crate::{").and_then(|(_, rest)| rest.split_once("};")).unwrap_or_default().0;
            let uses = |other: &&&str| {
                let is_listed = if group.contains('\n') { format!("\n    {other}") } else { format!(" {other}") };
                text.contains(&format!("crate::{other}::"))
                    || ["::", ","].iter().any(|end| format!(" {group},").contains(&format!("{is_listed}{end}")))
            };
            assert_eq!(modules[place + 1..].iter().find(uses), None, "{}", file.path().display());
            let names_ort =
                text.split(|c: char| !c.is_alphanumeric() && c != ':').any(|word| word.starts_with("ort::"));
            assert!(!names_ort || *module == "runtime", "{}", file.path().display());
        }
    }
}
