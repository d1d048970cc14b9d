//! The interpreter on `Autodiff<LibTorch>`, on the CPU.

#[path = "interpreter/mod.rs"]
pub mod interpreter;

#[cfg(not(feature = "since-22"))]
type Backend = burn_autodiff::Autodiff<burn_tch::LibTorch>;

#[cfg(not(feature = "since-22"))]
fn device() -> burn_tch::LibTorchDevice {
    burn_tch::LibTorchDevice::Cpu
}

#[cfg(feature = "since-22")]
#[allow(deprecated)] // Burn 0.22 deprecates its LibTorch backend, and still publishes it
fn device() -> burn_tensor::Device {
    burn_tensor::Device::libtorch().autodiff()
}
