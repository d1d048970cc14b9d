//! Runs a program on the device of the module that includes this one.

/// Evaluates `$body` with `$name` as the constant that equals `$rank`, and boxes the tensor.
macro_rules! with_rank {
    ($rank:expr, $name:ident => $body:expr) => {
        with_rank!($rank, $name => $body, 1 2 3 4 5)
    };
    ($rank:expr, $name:ident => $body:expr, $($each:literal)*) => {
        match $rank {
            $($each => {
                const $name: usize = $each;
                one($body)
            })*
            rank => panic!("no tensor of rank {rank} is compiled in"),
        }
    };
}

mod arguments;
mod basic;
mod data;
mod float;
mod int_bool;
mod modules;
mod numeric;
mod value;

use burn_tensor::{Bool, Float, Int};

use crate::wire::{Call, Leaf, Observation, Program};
use arguments::{Arguments, Variables};
use value::{one, Results};

pub fn run(program: Program, seen: &mut Observation) {
    seen.stage = "forward";
    let mut variables = Variables::new();
    for leaf in &program.leaves {
        variables.insert(leaf.name.clone(), create(leaf).remove(0));
    }
    seen.miscount = make_calls(program.calls, &mut variables).err();
    if seen.miscount.is_some() {
        return;
    }
    let outputs = program.outputs.iter().map(|name| variables[name].read());
    seen.outputs = Some(outputs.collect());

    seen.stage = "backward";
    make_calls(program.loss_calls, &mut variables).expect("a sum is one tensor");
    let gradients = program.loss.map(|loss| variables[&loss].backward());
    for leaf in program.leaves.iter().filter(|leaf| leaf.tracked) {
        let found = gradients.as_ref();
        let gradient = found.and_then(|all| variables[&leaf.name].gradient(all));
        seen.gradients.insert(leaf.name.clone(), gradient);
    }
    for name in program.echoes {
        let array = variables[&name].read();
        seen.echoes.insert(name, array);
    }
}

fn create(leaf: &Leaf) -> Results {
    with_rank!(leaf.shape.len(), R => match leaf.kind.as_str() {
        "int" => return one(data::create::<R, Int>(leaf)),
        "bool" => return one(data::create::<R, Bool>(leaf)),
        _ if leaf.tracked => data::create::<R, Float>(leaf).require_grad(),
        _ => data::create::<R, Float>(leaf),
    })
}

fn make_calls(calls: Vec<Call>, variables: &mut Variables) -> Result<(), String> {
    for call in calls {
        let mut arguments = Arguments::new(call.arguments, call.rank, variables);
        let results = match modules::call(&call.method, &mut arguments) {
            Some(results) => results,
            None => arguments.value().call(&call.method, &mut arguments),
        };
        let (given, wanted) = (results.len(), call.results.len());
        if given != wanted {
            return Err(format!("{} gave {given} tensors, not {wanted}", call.method));
        }
        variables.extend(call.results.into_iter().zip(results));
    }
    Ok(())
}
