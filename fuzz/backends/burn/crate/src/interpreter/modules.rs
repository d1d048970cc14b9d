//! Functions of fixed rank, and those that make a tensor from nothing.

use burn_tensor::module;
use burn_tensor::ops::{ConvOptions, ConvTransposeOptions, InterpolateMode, InterpolateOptions};
use burn_tensor::{Float, Int};

use super::super::device;
use super::arguments::Arguments;
use super::value::{one, Results, Tensor};

/// None if `name` is a method of a tensor instead.
pub fn call(name: &str, a: &mut Arguments) -> Option<Results> {
    Some(match name {
        "full_float" => with_rank!(a.rank, R => {
            Tensor::<R>::full(a.array::<usize, R>(), a.scalar::<Float>(), &device())
        }),
        "full_int" => with_rank!(a.rank, R => {
            Tensor::<R, Int>::full(a.array::<usize, R>(), a.scalar::<Int>(), &device())
        }),
        "arange_step" => {
            let range = a.get()..a.get();
            one(Tensor::<1, Int>::arange_step(range, a.get(), &device()))
        }
        "embedding" => one(module::embedding(a.tensor::<2, Float>(), a.tensor())),
        "conv1d" => convolve(module::conv1d, conv, a),
        "conv2d" => convolve(module::conv2d, conv, a),
        #[cfg(feature = "since-14")]
        "conv3d" => convolve(module::conv3d, conv, a),
        "conv_transpose1d" => convolve(module::conv_transpose1d, transposed, a),
        "conv_transpose2d" => convolve(module::conv_transpose2d, transposed, a),
        #[cfg(feature = "since-14")]
        "conv_transpose3d" => convolve(module::conv_transpose3d, transposed, a),
        "adaptive_avg_pool1d" => one(module::adaptive_avg_pool1d(a.tensor::<3, Float>(), a.get())),
        "adaptive_avg_pool2d" => one(module::adaptive_avg_pool2d(a.tensor::<4, Float>(), a.get())),
        "interpolate" => one(interpolate(a.tensor(), a.get(), &a.get::<String>(), a)),
        _ => return pool(name, a),
    })
}

fn convolve<const D: usize, Options>(
    function: fn(Tensor<D>, Tensor<D>, Option<Tensor<1>>, Options) -> Tensor<D>,
    options: fn(&mut Arguments) -> Options,
    a: &mut Arguments,
) -> Results {
    one(function(a.tensor(), a.tensor(), a.optional(), options(a)))
}

fn conv<const N: usize>(a: &mut Arguments) -> ConvOptions<N> {
    ConvOptions::new(a.array(), a.array(), a.array(), a.get())
}

fn transposed<const N: usize>(a: &mut Arguments) -> ConvTransposeOptions<N> {
    ConvTransposeOptions::new(a.array(), a.array(), a.array(), a.array(), a.get())
}

#[cfg_attr(not(feature = "since-21"), allow(unused_variables))]
fn interpolate(x: Tensor<4>, size: [usize; 2], mode: &str, a: &mut Arguments) -> Tensor<4> {
    let options = InterpolateOptions::new(match mode {
        "nearest" => InterpolateMode::Nearest,
        "bilinear" => InterpolateMode::Bilinear,
        "bicubic" => InterpolateMode::Bicubic,
        _ => panic!("no mode {mode} is compiled in"),
    });
    #[cfg(feature = "since-21")]
    let options = options.with_align_corners(a.get());
    #[cfg(feature = "since-22")]
    return module::interpolate(x, options.with_output_size(size));
    #[cfg(not(feature = "since-22"))]
    module::interpolate(x, size, options)
}

/// A pool's arguments are the kernel, the stride, the padding, then the dilation or whether the
/// padding counts, then the ceiling mode.
#[cfg(feature = "since-22")]
fn pool(name: &str, a: &mut Arguments) -> Option<Results> {
    use burn_tensor::ops::{AvgPoolOptions, MaxPoolOptions};

    fn max<const N: usize>(a: &mut Arguments) -> MaxPoolOptions<N> {
        MaxPoolOptions::new(a.array())
            .with_stride(a.array())
            .with_padding(a.array())
            .with_dilation(a.array())
            .with_ceil_mode(a.get())
    }

    fn average<const N: usize>(a: &mut Arguments) -> AvgPoolOptions<N> {
        AvgPoolOptions::new(a.array())
            .with_stride(a.array())
            .with_padding(a.array())
            .with_count_include_pad(a.get())
            .with_ceil_mode(a.get())
    }

    Some(match name {
        "max_pool1d" => one(module::max_pool1d(a.tensor(), max(a))),
        "max_pool2d" => one(module::max_pool2d(a.tensor(), max(a))),
        "avg_pool1d" => one(module::avg_pool1d(a.tensor(), average(a))),
        "avg_pool2d" => one(module::avg_pool2d(a.tensor(), average(a))),
        "adaptive_avg_pool3d" => one(module::adaptive_avg_pool3d(a.tensor(), a.get())),
        _ => return None,
    })
}

#[cfg(not(feature = "since-22"))]
fn pool(name: &str, a: &mut Arguments) -> Option<Results> {
    macro_rules! pool {
        ($function:ident, $rank:literal, $sizes:expr, $fourth:expr) => {
            one(module::$function(
                a.tensor::<$rank, Float>(),
                $sizes,
                $sizes,
                $sizes,
                $fourth,
                #[cfg(feature = "since-21")]
                a.get(),
            ))
        };
    }
    let single = |a: &mut Arguments| a.array::<usize, 1>()[0];

    Some(match name {
        "max_pool1d" => pool!(max_pool1d, 3, single(a), single(a)),
        "max_pool2d" => pool!(max_pool2d, 4, a.get(), a.get()),
        "avg_pool1d" => pool!(avg_pool1d, 3, single(a), a.get()),
        "avg_pool2d" => pool!(avg_pool2d, 4, a.get(), a.get()),
        _ => return None,
    })
}
