//! Help, completions, man pages, and what reaches a terminal.

use gan_refine::onnx::Port;

use crate::{command::dcgan, support::*};

#[test]
fn every_command_has_an_example_a_page_and_a_completion() {
    let desk = Desk::new();
    let (help, script) = (desk.succeeds("--help"), desk.succeeds("completions bash"));
    let listing = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> = commands.filter(|name| !matches!(*name, "" | "help")).collect();
    assert!(commands.len() > 10);
    desk.succeeds("man --out pages");
    for name in commands {
        assert!(desk.succeeds(&format!("{name} --help")).contains(&format!("\n  refine {name}")), "{name}");
        assert!(
            String::from_utf8(desk.read(&format!("pages/refine-{name}.1"))).unwrap().contains(".SH EXAMPLES"),
            "{name}"
        );
        assert!(script.contains(&format!("refine,{name})")), "{name}");
    }
    assert_eq!(desk.succeeds("man").trim_end().as_bytes(), desk.read("pages/refine.1").trim_ascii_end());
}

#[test]
fn quiet_leaves_only_results_and_no_color_wins() {
    let desk = dcgan();
    let output = desk.command("PAIR --quiet --out out").assert().success().get_output().clone();
    assert!(output.stderr.is_empty() && !output.stdout.is_empty());
    let is_coloured = |variables: &[&str]| {
        let mut command = desk.command("--help");
        command.env_remove("NO_COLOR").envs(variables.iter().map(|name| (name, "1")));
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!([is_coloured(&["CLICOLOR_FORCE"]), is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"])], [true, false]);
}

#[test]
fn a_models_names_stay_text() {
    let name = "<img src=x>\u{1b}[2J";
    let mut generator = perceptron(1, 3, 2);
    generator.nodes.iter_mut().for_each(|node| {
        node.rename(&|old| if old == "a" || old == "x" { format!("{name}{old}") } else { old.into() })
    });
    generator.inputs = vec![Port::rows(format!("{name}x"), None, &[3])];
    generator
        .metadata
        .insert("refine".into(), serde_json::json!({ "version": 1, "moving": [format!("{name}a")] }).to_string());
    let desk = Desk::with_models(&generator, &perceptron(3, 2, 1));
    for line in ["inspect PAIR", "PAIR --out out", "PAIR --move gone --out other"] {
        let output = desk.command(line).output().unwrap();
        assert!(!output.stdout.contains(&0x1b) && !output.stderr.contains(&0x1b), "{line}");
    }
    let page = String::from_utf8(desk.read("out/report.html")).unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img src=x>"));
}
