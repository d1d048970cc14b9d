//! The interpreter on Burn's own CPU backend: Flex, or NdArray before that existed.

#[path = "interpreter/mod.rs"]
pub mod interpreter;

#[cfg(not(feature = "since-21"))]
type Backend = burn_autodiff::Autodiff<burn_ndarray::NdArray>;

#[cfg(all(feature = "since-21", not(feature = "since-22")))]
type Backend = burn_autodiff::Autodiff<burn_flex::Flex>;

#[cfg(not(feature = "since-22"))]
fn device() -> burn_tensor::Device<Backend> {
    Default::default()
}

#[cfg(feature = "since-22")]
fn device() -> burn_tensor::Device {
    burn_tensor::Device::flex().autodiff()
}
