//! The methods that float and int tensors share, and those of them that bool tensors gained later.

#[cfg(feature = "since-21")]
use burn_tensor::{ops::PadMode, IndexingUpdateOp};

use super::arguments::Arguments;
use super::basic;
use super::value::{one, two, Ordered, Results, Scalars, Tensor};

#[cfg(feature = "since-21")]
use super::value::Basic as Indexable;
#[cfg(not(feature = "since-21"))]
use super::value::Ordered as Indexable;

pub fn call<const D: usize, K>(x: Tensor<D, K>, method: &str, a: &mut Arguments) -> Results
where
    K: Scalars + Ordered,
{
    match method {
        "add" => one(x.add(a.tensor())),
        "sub" => one(x.sub(a.tensor())),
        "mul" => one(x.mul(a.tensor())),
        "div" => one(x.div(a.tensor())),
        "powi" => one(x.powi(a.tensor())),
        "max_pair" => one(x.max_pair(a.tensor())),
        "min_pair" => one(x.min_pair(a.tensor())),
        "add_scalar" => one(x.add_scalar(a.scalar::<K>())),
        "sub_scalar" => one(x.sub_scalar(a.scalar::<K>())),
        "mul_scalar" => one(x.mul_scalar(a.scalar::<K>())),
        "div_scalar" => one(x.div_scalar(a.scalar::<K>())),
        "powi_scalar" => one(x.powi_scalar(a.get::<i64>())),
        #[cfg(feature = "since-14")]
        "remainder_scalar" => one(x.remainder_scalar(a.scalar::<K>())),
        "neg" => one(x.neg()),
        "abs" => one(x.abs()),
        "sign" => one(x.sign()),
        "clamp" => one(x.clamp(a.scalar::<K>(), a.scalar::<K>())),
        "clamp_min" => one(x.clamp_min(a.scalar::<K>())),
        "clamp_max" => one(x.clamp_max(a.scalar::<K>())),
        "triu" => one(x.triu(a.get())),
        "tril" => one(x.tril(a.get())),
        "bool" => one(x.bool()),
        "greater" => one(x.greater(a.tensor())),
        "greater_equal" => one(x.greater_equal(a.tensor())),
        "lower" => one(x.lower(a.tensor())),
        "lower_equal" => one(x.lower_equal(a.tensor())),
        "equal_elem" => one(x.equal_elem(a.scalar::<K>())),
        "not_equal_elem" => one(x.not_equal_elem(a.scalar::<K>())),
        "greater_elem" => one(x.greater_elem(a.scalar::<K>())),
        "greater_equal_elem" => one(x.greater_equal_elem(a.scalar::<K>())),
        "lower_elem" => one(x.lower_elem(a.scalar::<K>())),
        "lower_equal_elem" => one(x.lower_equal_elem(a.scalar::<K>())),
        "sum" => one(x.sum()),
        "mean" => one(x.mean()),
        "prod" => one(x.prod()),
        "max" => one(x.max()),
        "min" => one(x.min()),
        "sum_dim" => one(x.sum_dim(a.axis())),
        "mean_dim" => one(x.mean_dim(a.axis())),
        "prod_dim" => one(x.prod_dim(a.axis())),
        "max_dim" => one(x.max_dim(a.axis())),
        "min_dim" => one(x.min_dim(a.axis())),
        "argmax" => one(x.argmax(a.axis())),
        "argmin" => one(x.argmin(a.axis())),
        "max_dim_with_indices" => two(x.max_dim_with_indices(a.axis())),
        "min_dim_with_indices" => two(x.min_dim_with_indices(a.axis())),
        "sort" => one(x.sort(a.axis())),
        "sort_descending" => one(x.sort_descending(a.axis())),
        "sort_with_indices" => two(x.sort_with_indices(a.axis())),
        "sort_descending_with_indices" => two(x.sort_descending_with_indices(a.axis())),
        "argsort" => one(x.argsort(a.axis())),
        "argsort_descending" => one(x.argsort_descending(a.axis())),
        "topk" => one(x.topk(a.get(), a.axis())),
        "topk_with_indices" => two(x.topk_with_indices(a.get(), a.axis())),
        #[cfg(feature = "since-21")]
        _ => since_21(x, method, a),
        #[cfg(not(feature = "since-21"))]
        _ => indexing(x, method, a),
    }
}

#[cfg(feature = "since-21")]
fn since_21<const D: usize, K>(x: Tensor<D, K>, method: &str, a: &mut Arguments) -> Results
where
    K: Scalars + Ordered,
{
    let padding = |a: &mut Arguments| a.get::<Vec<(usize, usize)>>();
    match method {
        "remainder" => one(x.remainder(a.tensor())),
        "matmul" => one(x.matmul(a.tensor())),
        "cumsum" => one(x.cumsum(a.axis())),
        "cumprod" => one(x.cumprod(a.axis())),
        "cummax" => one(x.cummax(a.axis())),
        "cummin" => one(x.cummin(a.axis())),
        "pad_constant" => one(x.pad(padding(a), PadMode::Constant(a.real() as f32))),
        "pad_reflect" => one(x.pad(padding(a), PadMode::Reflect)),
        "pad_edge" => one(x.pad(padding(a), PadMode::Edge)),
        _ => indexing(x, method, a),
    }
}

pub fn indexing<const D: usize, K>(x: Tensor<D, K>, method: &str, a: &mut Arguments) -> Results
where
    K: Scalars + Indexable,
{
    match method {
        "mask_where" => one(x.mask_where(a.tensor(), a.tensor())),
        "mask_fill" => one(x.mask_fill(a.tensor(), a.scalar::<K>())),
        "gather" => one(x.gather(a.axis(), a.tensor())),
        "select" => one(x.select(a.axis(), a.tensor())),
        #[cfg(feature = "since-21")]
        "scatter" => one(x.scatter(a.axis(), a.tensor(), a.tensor(), update(a))),
        #[cfg(not(feature = "since-21"))]
        "scatter" => one(x.scatter(a.axis(), a.tensor(), a.tensor())),
        #[cfg(feature = "since-21")]
        "select_assign" => one(x.select_assign(a.axis(), a.tensor(), a.tensor(), update(a))),
        #[cfg(not(feature = "since-21"))]
        "select_assign" => one(x.select_assign(a.axis(), a.tensor(), a.tensor())),
        #[cfg(feature = "since-21")]
        "full_like" => one(x.full_like(a.scalar::<K>())),
        _ => basic::call(x, method, a),
    }
}

#[cfg(feature = "since-21")]
fn update(a: &mut Arguments) -> IndexingUpdateOp {
    match a.get::<String>().as_str() {
        "add" => IndexingUpdateOp::Add,
        "assign" => IndexingUpdateOp::Assign,
        other => panic!("no update {other} is compiled in"),
    }
}
