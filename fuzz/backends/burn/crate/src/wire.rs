//! What the library is given and what it answers. `program.py` writes the one and reads the other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    #[cfg(not(feature = "wgpu"))]
    LibTorch,
    #[cfg(not(feature = "wgpu"))]
    Rust,
    #[cfg(feature = "wgpu")]
    Wgpu,
}

#[derive(Deserialize)]
pub struct Program {
    pub device: Device,
    pub leaves: Vec<Leaf>,
    pub calls: Vec<Call>,
    pub outputs: Vec<String>,
    /// Calls that add several outputs up. They run after the outputs are read.
    pub loss_calls: Vec<Call>,
    /// What `backward` is called on, if any output depends on a tracked leaf.
    pub loss: Option<String>,
    pub echoes: Vec<String>,
}

#[derive(Deserialize)]
pub struct Leaf {
    pub name: String,
    pub kind: String,
    pub shape: Vec<usize>,
    pub data: Vec<Json>,
    pub tracked: bool,
}

/// One method. A tensor among the arguments is `{"move": name}` or `{"clone": name}`.
#[derive(Deserialize)]
pub struct Call {
    pub results: Vec<String>,
    pub method: String,
    pub arguments: Vec<Json>,
    /// Of the result, for the methods that take it as a type parameter.
    pub rank: usize,
}

#[derive(Serialize)]
pub struct Array {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub data: Vec<Json>,
}

#[derive(Serialize)]
pub struct Panic {
    pub message: String,
    /// The names of the functions that were running, innermost first.
    pub frames: Vec<String>,
}

/// Filled in as the run goes, so that a panic keeps what came before it.
#[derive(Default, Serialize)]
pub struct Observation {
    pub stage: &'static str,
    pub outputs: Option<Vec<Array>>,
    pub gradients: BTreeMap<String, Option<Array>>,
    pub echoes: BTreeMap<String, Array>,
    /// Set where a method gave another number of tensors than the program has names for.
    pub miscount: Option<String>,
    pub panic: Option<Panic>,
}

/// JSON has no infinities and no NaN, so those travel as strings.
pub fn read_float(json: &Json) -> f64 {
    json.as_f64().or_else(|| json.as_str()?.parse().ok()).expect("a float")
}

pub fn write_float(value: f64) -> Json {
    if value.is_finite() {
        value.into()
    } else {
        value.to_string().to_lowercase().into()
    }
}
