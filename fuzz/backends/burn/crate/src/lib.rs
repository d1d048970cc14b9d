//! Runs a list of calls on Burn's public `Tensor` API, and says what came back.
//!
//! The worker loads this library once and forks, so the new process that follows each panic costs
//! no second start of LibTorch. A program goes in and an observation comes out, both as JSON.

// The interpreter is compiled once for each device: before Burn 0.22 the device is part of a
// tensor's type, and from then on the type has no such parameter to be generic over.
#![allow(clippy::duplicate_mod)]

#[cfg(not(feature = "wgpu"))]
mod libtorch;
mod panics;
#[cfg(not(feature = "wgpu"))]
mod pure_rust;
#[cfg(feature = "wgpu")]
mod wgpu;
mod wire;

use std::ffi::{c_char, CStr, CString};
use std::panic::{catch_unwind, AssertUnwindSafe};

use wire::{Device, Observation, Program};

/// Call once, before any program.
#[no_mangle]
pub extern "C" fn fuzz_prepare() {
    panics::record_from_now_on();
}

/// Runs a program, and lends the observation to `reply`.
///
/// # Safety
/// `program` must point to a string that ends in a zero byte.
#[no_mangle]
pub unsafe extern "C" fn fuzz_run(program: *const c_char, reply: extern "C" fn(*const c_char)) {
    let text = CStr::from_ptr(program).to_bytes();
    let mut seen = Observation::default();
    panics::take(); // one that Burn itself caught in an earlier program
    if catch_unwind(AssertUnwindSafe(|| run(text, &mut seen))).is_err() {
        seen.panic = panics::take();
    }
    let json = serde_json::to_vec(&seen).expect("an observation is plain data");
    reply(CString::new(json).expect("JSON has no zero byte").as_ptr());
}

fn run(text: &[u8], seen: &mut Observation) {
    let program: Program = serde_json::from_slice(text).expect("the program cannot be read");
    match program.device {
        #[cfg(not(feature = "wgpu"))]
        Device::LibTorch => libtorch::interpreter::run(program, seen),
        #[cfg(not(feature = "wgpu"))]
        Device::Rust => pure_rust::interpreter::run(program, seen),
        #[cfg(feature = "wgpu")]
        Device::Wgpu => wgpu::interpreter::run(program, seen),
    }
}
