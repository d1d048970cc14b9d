//! The methods that tensors of every kind have.

use burn_tensor::Shape;

use super::arguments::Arguments;
use super::value::{many, one, Kind, Results, Tensor};

pub fn call<const D: usize, K: Kind>(x: Tensor<D, K>, method: &str, a: &mut Arguments) -> Results {
    match method {
        "clone" => one(x),
        "reshape" => with_rank!(a.rank, R => x.reshape::<R, _>(Shape::new(a.array::<usize, R>()))),
        "expand" => with_rank!(a.rank, R => x.expand::<R, _>(Shape::new(a.array::<usize, R>()))),
        "flatten" => with_rank!(a.rank, R => x.flatten::<R>(a.axis(), a.axis())),
        "unsqueeze" => with_rank!(a.rank, R => x.unsqueeze::<R>()),
        "unsqueeze_dim" => with_rank!(a.rank, R => x.unsqueeze_dim::<R>(a.axis())),
        #[cfg(feature = "since-21")]
        "squeeze_dim" => with_rank!(a.rank, R => x.squeeze_dim::<R>(a.axis())),
        #[cfg(not(feature = "since-21"))]
        "squeeze_dim" => with_rank!(a.rank, R => x.squeeze::<R>(a.axis())),
        "transpose" => one(x.transpose()),
        "swap_dims" => one(x.swap_dims(a.axis(), a.axis())),
        "permute" => one(x.permute(a.array::<isize, D>())),
        "flip" => with_rank!(a.get::<usize>(), N => x.flip(a.array::<isize, N>())),
        "slice" => one(x.slice(slices::<D>(a))),
        "slice_assign" => one(x.slice_assign(slices::<D>(a), a.tensor())),
        "narrow" => one(x.narrow(a.axis(), a.get(), a.get())),
        "chunk" => many(x.chunk(a.get(), a.axis())),
        "cat" => {
            let axis = a.axis();
            one(Tensor::cat(a.list(x), axis))
        }
        "stack" => {
            let axis = a.axis();
            with_rank!(a.rank, R => Tensor::stack::<R>(a.list(x), axis))
        }
        #[cfg(feature = "since-14")]
        "repeat_dim" => one(x.repeat_dim(a.axis(), a.get())),
        #[cfg(not(feature = "since-14"))]
        "repeat_dim" => one(x.repeat(a.axis(), a.get())),
        "equal" => one(x.equal(a.tensor())),
        "not_equal" => one(x.not_equal(a.tensor())),
        "any" => one(x.any()),
        "all" => one(x.all()),
        "any_dim" => one(x.any_dim(a.axis())),
        "all_dim" => one(x.all_dim(a.axis())),
        #[cfg(feature = "since-21")]
        _ => since_21(x, method, a),
        #[cfg(not(feature = "since-21"))]
        _ => panic!("no method {method} is compiled in for this kind"),
    }
}

#[cfg(feature = "since-21")]
fn since_21<const D: usize, K: Kind>(x: Tensor<D, K>, method: &str, a: &mut Arguments) -> Results {
    match method {
        "repeat" => one(x.repeat(&a.get::<Vec<usize>>())),
        "movedim" => one(x.movedim(a.get::<Vec<i32>>(), a.get::<Vec<i32>>())),
        "roll" => one(x.roll(&a.get::<Vec<isize>>(), &a.get::<Vec<isize>>())),
        "split" => many(x.split(a.get(), a.axis())),
        "split_with_sizes" => many(x.split_with_sizes(a.get(), a.axis())),
        "unfold" => with_rank!(a.rank, R => x.unfold::<R, _>(a.axis(), a.get(), a.get())),
        "zeros_like" => one(x.zeros_like()),
        "ones_like" => one(x.ones_like()),
        #[cfg(feature = "since-22")]
        "select_dim" => with_rank!(a.rank, R => x.select_dim::<R>(a.axis(), a.get::<isize>())),
        _ => panic!("no method {method} is compiled in for this kind"),
    }
}

/// A start, an end and a step for each axis.
#[cfg(feature = "since-21")]
fn slices<const D: usize>(a: &mut Arguments) -> [burn_tensor::Slice; D] {
    a.array()
        .map(|(start, end, step)| burn_tensor::Slice::new(start, end, step))
}

#[cfg(not(feature = "since-21"))]
fn slices<const D: usize>(a: &mut Arguments) -> [std::ops::Range<usize>; D] {
    a.array::<[usize; 3], D>().map(|[start, end, step]| {
        assert_eq!(step, 1, "slices have no step in this release");
        start..end
    })
}
