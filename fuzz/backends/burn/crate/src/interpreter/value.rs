//! A tensor of any rank and kind, and the names that differ between Burn's releases.

use std::any::Any;

use burn_tensor::{Bool, Float, Int};
use serde_json::Value as Json;

use super::arguments::Arguments;
use super::{data, float, int_bool};
use crate::wire::{read_float, Array};

#[cfg(feature = "since-22")]
mod release {
    pub use burn_tensor::kind::{Basic, Ordered};
    pub use burn_tensor::{Gradients, Tensor};
    /// Every method counts a negative axis from the end.
    pub type Axis = isize;
}

#[cfg(not(feature = "since-22"))]
mod release {
    use burn_tensor::{backend::AutodiffBackend, BasicOps, Float};

    use super::super::super::Backend;

    pub type Tensor<const D: usize, K = Float> = burn_tensor::Tensor<Backend, D, K>;
    pub type Gradients = <Backend as AutodiffBackend>::Gradients;
    pub type Axis = usize;

    #[cfg(feature = "since-21")]
    use burn_backend::tensor::Ordered as Comparable;
    #[cfg(not(feature = "since-21"))]
    use burn_tensor::Numeric as Comparable;

    pub trait Basic: BasicOps<Backend> {}
    impl<K: BasicOps<Backend>> Basic for K {}
    pub trait Ordered: Comparable<Backend, Elem: burn_tensor::Element> {}
    impl<K: Comparable<Backend, Elem: burn_tensor::Element>> Ordered for K {}
}

pub use release::{Axis, Basic, Gradients, Ordered, Tensor};

pub type Results = Vec<Box<dyn Value>>;

pub trait Value: Any {
    fn call(self: Box<Self>, method: &str, arguments: &mut Arguments) -> Results;
    /// Burn's `clone`, which shares the buffer.
    fn share(&self) -> Box<dyn Value>;
    fn read(&self) -> Array;
    fn backward(&self) -> Gradients;
    fn gradient(&self, all: &Gradients) -> Option<Array>;
}

impl<const D: usize, K: Kind> Value for Tensor<D, K> {
    fn call(self: Box<Self>, method: &str, arguments: &mut Arguments) -> Results {
        K::call(*self, method, arguments)
    }

    fn share(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn read(&self) -> Array {
        data::read(self)
    }

    fn backward(&self) -> Gradients {
        as_float::<D>(self).backward()
    }

    fn gradient(&self, all: &Gradients) -> Option<Array> {
        let gradient = as_float::<D>(self).grad(all)?;
        Some(data::read(&Tensor::<D>::from_inner(gradient)))
    }
}

fn as_float<const D: usize>(tensor: &dyn Any) -> &Tensor<D> {
    tensor.downcast_ref().expect("a float tensor")
}

pub trait Kind: Basic + data::Stored + Sized + 'static {
    /// The Rust type in which a user writes a constant for such a tensor.
    type Scalar;
    fn scalar(json: &Json) -> Self::Scalar;
    fn call<const D: usize>(x: Tensor<D, Self>, method: &str, rest: &mut Arguments) -> Results;
}

/// A kind whose scalars Burn's methods take.
pub trait Scalars: Kind<Scalar: burn_tensor::Element> {}
impl<K: Kind<Scalar: burn_tensor::Element>> Scalars for K {}

impl Kind for Float {
    type Scalar = f32;

    fn scalar(json: &Json) -> f32 {
        read_float(json) as f32
    }

    fn call<const D: usize>(x: Tensor<D>, method: &str, rest: &mut Arguments) -> Results {
        float::call(x, method, rest)
    }
}

impl Kind for Int {
    type Scalar = i64;

    fn scalar(json: &Json) -> i64 {
        json.as_i64().expect("an integer")
    }

    fn call<const D: usize>(x: Tensor<D, Int>, method: &str, rest: &mut Arguments) -> Results {
        int_bool::call_int(x, method, rest)
    }
}

impl Kind for Bool {
    type Scalar = bool;

    fn scalar(json: &Json) -> bool {
        json.as_bool().expect("a bool")
    }

    fn call<const D: usize>(x: Tensor<D, Bool>, method: &str, rest: &mut Arguments) -> Results {
        int_bool::call_bool(x, method, rest)
    }
}

pub fn one<const D: usize, K: Kind>(tensor: Tensor<D, K>) -> Results {
    vec![Box::new(tensor)]
}

pub fn two<const D: usize, K: Kind>(pair: (Tensor<D, K>, Tensor<D, Int>)) -> Results {
    vec![Box::new(pair.0), Box::new(pair.1)]
}

pub fn many<const D: usize, K: Kind>(tensors: Vec<Tensor<D, K>>) -> Results {
    tensors.into_iter().flat_map(one).collect()
}
