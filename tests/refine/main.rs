//! Every test that needs nothing outside the repository. They form one program because each program is linked anew.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod calibration;
mod command;
mod convolution;
mod diagnosis;
mod eval;
mod exports;
mod gpu;
mod guided;
mod kernels;
mod loading;
mod losses;
mod memory;
mod methods;
mod metrics;
mod networks;
mod operators;
mod pairs;
mod peers;
mod real_data;
mod rewrites;
mod runtime;
mod scan;
mod shards;
mod shared;
mod style;
mod support;
mod training;
