//! The methods of float tensors, and the activations.

use burn_tensor::{activation, Float};

use super::arguments::Arguments;
use super::numeric;
use super::value::{one, Results, Tensor};

pub fn call<const D: usize>(x: Tensor<D>, method: &str, a: &mut Arguments) -> Results {
    match method {
        "int" => one(x.int()),
        "detach" => one(x.detach()),
        "zeros_like" => one(x.zeros_like()),
        "ones_like" => one(x.ones_like()),
        "exp" => one(x.exp()),
        "log" => one(x.log()),
        "log1p" => one(x.log1p()),
        "erf" => one(x.erf()),
        "recip" => one(x.recip()),
        "sqrt" => one(x.sqrt()),
        "sin" => one(x.sin()),
        "cos" => one(x.cos()),
        "tanh" => one(x.tanh()),
        "powf" => one(x.powf(a.tensor())),
        "powf_scalar" => one(x.powf_scalar(a.scalar::<Float>())),
        "matmul" => one(x.matmul(a.tensor())),
        "var" => one(x.var(a.axis())),
        "var_bias" => one(x.var_bias(a.axis())),
        #[cfg(feature = "since-14")]
        "is_nan" => one(x.is_nan()),
        "relu" => one(activation::relu(x)),
        "leaky_relu" => one(activation::leaky_relu(x, a.real())),
        "prelu" => one(activation::prelu(x, a.tensor())),
        "gelu" => one(activation::gelu(x)),
        "sigmoid" => one(activation::sigmoid(x)),
        "log_sigmoid" => one(activation::log_sigmoid(x)),
        "silu" => one(activation::silu(x)),
        "mish" => one(activation::mish(x)),
        "softplus" => one(activation::softplus(x, a.real())),
        "softmax" => one(activation::softmax(x, a.axis())),
        "log_softmax" => one(activation::log_softmax(x, a.axis())),
        #[cfg(feature = "since-14")]
        "hard_sigmoid" => one(activation::hard_sigmoid(x, a.real(), a.real())),
        #[cfg(feature = "since-21")]
        _ => since_21(x, method, a),
        #[cfg(not(feature = "since-21"))]
        _ => numeric::call(x, method, a),
    }
}

#[cfg(feature = "since-21")]
fn since_21<const D: usize>(x: Tensor<D>, method: &str, a: &mut Arguments) -> Results {
    match method {
        "square" => one(x.square()),
        "tan" => one(x.tan()),
        "sinh" => one(x.sinh()),
        "cosh" => one(x.cosh()),
        "asin" => one(x.asin()),
        "acos" => one(x.acos()),
        "atan" => one(x.atan()),
        "asinh" => one(x.asinh()),
        "acosh" => one(x.acosh()),
        "atanh" => one(x.atanh()),
        "atan2" => one(x.atan2(a.tensor())),
        "round" => one(x.round()),
        "floor" => one(x.floor()),
        "ceil" => one(x.ceil()),
        "trunc" => one(x.trunc()),
        "fmod" => one(x.fmod(a.tensor())),
        "fmod_scalar" => one(x.fmod_scalar(a.scalar::<Float>())),
        "is_inf" => one(x.is_inf()),
        "is_finite" => one(x.is_finite()),
        "cross" => one(x.cross(a.tensor(), a.axis())),
        "median_with_indices" => super::value::two(x.median_with_indices(a.axis())),
        "linear" => one(burn_tensor::module::linear(x, a.tensor(), a.optional())),
        "gelu_approximate" => one(activation::gelu_approximate(x)),
        "hard_swish" => one(activation::hard_swish(x)),
        "elu" => one(activation::elu(x, a.real())),
        "celu" => one(activation::celu(x, a.real())),
        "selu" => one(activation::selu(x)),
        "glu" => one(activation::glu(x, a.axis())),
        "hard_shrink" => one(activation::hard_shrink(x, a.real())),
        "soft_shrink" => one(activation::soft_shrink(x, a.real())),
        #[cfg(feature = "since-22")]
        _ => since_22(x, method, a),
        #[cfg(not(feature = "since-22"))]
        _ => numeric::call(x, method, a),
    }
}

#[cfg(feature = "since-22")]
fn since_22<const D: usize>(x: Tensor<D>, method: &str, a: &mut Arguments) -> Results {
    use burn_tensor::module::{batch_norm, layer_norm};

    match method {
        "hypot" => one(x.hypot(a.tensor())),
        "hardtanh" => one(activation::hardtanh(x, a.real(), a.real())),
        "relu6" => one(activation::relu6(x)),
        "threshold" => one(activation::threshold(x, a.real(), a.real())),
        "softplus_with_threshold" => one(activation::softplus_with_threshold(x, a.real(), a.real())),
        "layer_norm" => one(layer_norm(x, a.tensor(), a.optional(), a.real())),
        "batch_norm" => {
            let (gamma, beta, mean, variance) = (a.tensor(), a.tensor(), a.tensor(), a.tensor());
            one(batch_norm(x, gamma, beta, mean, variance, a.real()))
        }
        _ => numeric::call(x, method, a),
    }
}
