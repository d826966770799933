//! `refine completions` and `refine man`.

use std::{io::Write, path::PathBuf};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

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

fn page(command: &Command) -> Vec<u8> {
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page).expect("memory takes any page");
    page
}
