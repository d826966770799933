//! `refine completions` and `refine man`.

use std::{io::Write, path::PathBuf};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};

use super::{Outcome, say};
use crate::{
    Result,
    data::{Overwrite, write_atomically},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  refine completions bash > ~/.local/share/bash-completion/completions/refine
  refine completions zsh > \"${fpath[1]}/_refine\"")]
pub(super) struct CompletionsArgs {
    /// The shell to write a script for
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  refine man | man -l -
  refine man --out ~/.local/share/man/man1")]
pub(super) struct ManArgs {
    /// Write a page for each command into this folder, in place of any that are there
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn completions(args: CompletionsArgs, mut command: Command) -> Result<Outcome> {
    let (mut script, name) = (Vec::new(), command.get_name().to_owned());
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    say(String::from_utf8_lossy(&script).trim_end()).map(|()| Outcome::Done)
}

pub(super) fn man(args: ManArgs, command: Command) -> Result<Outcome> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let Some(folder) = args.out else {
        return say(String::from_utf8_lossy(&page(&command)).trim_end()).map(|()| Outcome::Done);
    };
    let mut pending = vec![&command];
    while let Some(command) = pending.pop() {
        let path = folder.join(Man::new(command.clone()).get_filename());
        write_atomically(&path, Overwrite::Replace, |file| file.write_all(&page(command)))?;
        pending.extend(command.get_subcommands());
    }
    say(format_args!("man pages: {}", folder.display())).map(|()| Outcome::Done)
}

/// Its own synopsis leaves out the options' values, and it would break the lines of the examples.
fn page(command: &Command) -> Vec<u8> {
    let verbatim = |heading: &str, text: &str| {
        let mut section = Roff::new();
        section.control("SH", [heading]).control("nf", []).text([roman(text.trim_end())]).control("fi", []);
        section.render()
    };
    let (man, usage, mut page) = (Man::new(command.clone()), command.clone().render_usage().to_string(), Vec::new());
    let mut write = || {
        man.render_title(&mut page)?;
        man.render_name_section(&mut page)?;
        page.write_all(verbatim("SYNOPSIS", &usage.replacen("Usage:", "      ", 1)).as_bytes())?;
        man.render_options_section(&mut page)?;
        if command.has_subcommands() {
            man.render_subcommands_section(&mut page)?;
        }
        let examples = command.get_after_help().and_then(|help| Some(help.to_string().split_once('\n')?.1.to_owned()));
        examples.iter().try_for_each(|examples| page.write_all(verbatim("EXAMPLES", examples).as_bytes()))
    };
    write().expect("memory takes any page");
    page
}
