//! The methods that only int tensors have, and those that only bool tensors have.

use burn_tensor::{Bool, Int};

use super::arguments::Arguments;
use super::numeric;
use super::value::{one, Results, Tensor};

pub fn call_int<const D: usize>(x: Tensor<D, Int>, method: &str, a: &mut Arguments) -> Results {
    match method {
        "float" => one(x.float()),
        #[cfg(feature = "since-21")]
        "bitwise_not" => one(x.bitwise_not()),
        #[cfg(feature = "since-21")]
        "bitwise_and" => one(x.bitwise_and(a.tensor())),
        #[cfg(feature = "since-21")]
        "bitwise_or" => one(x.bitwise_or(a.tensor())),
        #[cfg(feature = "since-21")]
        "bitwise_xor" => one(x.bitwise_xor(a.tensor())),
        _ => numeric::call(x, method, a),
    }
}

pub fn call_bool<const D: usize>(x: Tensor<D, Bool>, method: &str, a: &mut Arguments) -> Results {
    match method {
        "int" => one(x.int()),
        "float" => one(x.float()),
        "bool_not" => one(x.bool_not()),
        #[cfg(feature = "since-21")]
        "bool_and" => one(x.bool_and(a.tensor())),
        #[cfg(feature = "since-21")]
        "bool_or" => one(x.bool_or(a.tensor())),
        #[cfg(feature = "since-21")]
        "bool_xor" => one(x.bool_xor(a.tensor())),
        #[cfg(feature = "since-21")]
        _ => numeric::indexing(x, method, a),
        #[cfg(not(feature = "since-21"))]
        _ => super::basic::call(x, method, a),
    }
}
