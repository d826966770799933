//! Every test that needs nothing outside the repository. They form one program because each program is linked anew.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod calibration;
mod command;
mod convolution;
mod diagnosis;
mod eval;
mod exports;
mod faults;
mod folders;
mod gpu;
mod guided;
mod kernels;
mod layering;
mod limits;
mod loading;
mod losses;
mod memory;
mod methods;
mod metrics;
mod networks;
mod operators;
mod pairs;
mod peers;
mod random_graphs;
mod real_data;
mod rewrites;
mod runtime;
mod scan;
mod shards;
mod shared;
mod stored;
mod style;
mod support;
mod terminal;
mod training;
