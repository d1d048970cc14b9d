//! Moves values into tensors and out of them. Burn 0.14 replaced `Data` with `TensorData`.

use super::super::device;
use super::value::{Kind, Tensor};
use crate::wire::{write_float, Array, Leaf};

pub use release::{create, read, Stored};

#[cfg(feature = "since-14")]
mod release {
    use burn_tensor::{Bool, Element, Float, Int, TensorData};
    use serde_json::Value as Json;

    use super::*;

    pub trait Stored {
        fn pack(leaf: &Leaf) -> TensorData;
        fn unpack(data: &TensorData) -> (String, Vec<Json>);
    }

    impl Stored for Float {
        fn pack(leaf: &Leaf) -> TensorData {
            pack(leaf, Self::scalar)
        }

        fn unpack(data: &TensorData) -> (String, Vec<Json>) {
            (dtype(data), data.iter::<f64>().map(write_float).collect())
        }
    }

    impl Stored for Int {
        fn pack(leaf: &Leaf) -> TensorData {
            pack(leaf, Self::scalar)
        }

        fn unpack(data: &TensorData) -> (String, Vec<Json>) {
            (dtype(data), data.iter::<i64>().map(Json::from).collect())
        }
    }

    impl Stored for Bool {
        fn pack(leaf: &Leaf) -> TensorData {
            pack(leaf, Self::scalar)
        }

        fn unpack(data: &TensorData) -> (String, Vec<Json>) {
            (dtype(data), data.iter::<bool>().map(Json::from).collect())
        }
    }

    fn pack<E: Element>(leaf: &Leaf, scalar: fn(&Json) -> E) -> TensorData {
        TensorData::new(leaf.data.iter().map(scalar).collect(), leaf.shape.clone())
    }

    fn dtype(data: &TensorData) -> String {
        #[cfg(feature = "since-22")]
        return format!("{:?}", data.dtype());
        #[cfg(not(feature = "since-22"))]
        format!("{:?}", data.dtype)
    }

    pub fn create<const D: usize, K: Kind>(leaf: &Leaf) -> Tensor<D, K> {
        Tensor::from_data(K::pack(leaf), &device())
    }

    pub fn read<const D: usize, K: Kind>(tensor: &Tensor<D, K>) -> Array {
        let whole = tensor.to_data();
        let (dtype, data) = K::unpack(&whole);
        #[cfg(feature = "since-22")]
        let shape = whole.shape().to_vec();
        #[cfg(not(feature = "since-22"))]
        let shape = whole.shape.to_vec();
        Array { dtype, shape, data }
    }
}

#[cfg(not(feature = "since-14"))]
mod release {
    use burn_tensor::{Bool, Data, Float, Int, Shape};
    use serde_json::Value as Json;

    use super::super::value::Basic;
    use super::*;

    pub trait Stored: Basic {
        const DTYPE: &str;
        fn pack(json: &Json) -> Self::Elem;
        fn unpack(element: Self::Elem) -> Json;
    }

    impl Stored for Float {
        const DTYPE: &str = "F32";

        fn pack(json: &Json) -> f32 {
            Self::scalar(json)
        }

        fn unpack(element: f32) -> Json {
            write_float(element.into())
        }
    }

    impl Stored for Int {
        const DTYPE: &str = "I64";

        fn pack(json: &Json) -> i64 {
            Self::scalar(json)
        }

        fn unpack(element: i64) -> Json {
            element.into()
        }
    }

    impl Stored for Bool {
        const DTYPE: &str = "Bool";

        fn pack(json: &Json) -> bool {
            Self::scalar(json)
        }

        fn unpack(element: bool) -> Json {
            element.into()
        }
    }

    pub fn create<const D: usize, K: Kind>(leaf: &Leaf) -> Tensor<D, K> {
        let values = leaf.data.iter().map(K::pack).collect();
        Tensor::from_data(Data::new(values, Shape::from(&leaf.shape)), &device())
    }

    pub fn read<const D: usize, K: Kind>(tensor: &Tensor<D, K>) -> Array {
        let whole = tensor.to_data();
        Array {
            dtype: K::DTYPE.to_owned(),
            shape: whole.shape.dims.to_vec(),
            data: whole.value.into_iter().map(K::unpack).collect(),
        }
    }
}
