//! Hands out a call's arguments in order, as the types that Burn's method takes.
//!
//! A mismatch is a fault of the lowering. It panics here, outside Burn, so it is never a finding.

use std::any::Any;
use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::value::{Axis, Kind, Tensor, Value};
use crate::wire::read_float;

pub type Variables = HashMap<String, Box<dyn Value>>;

pub struct Arguments<'a> {
    /// The rank of the result.
    pub rank: usize,
    rest: std::vec::IntoIter<Json>,
    variables: &'a mut Variables,
}

impl<'a> Arguments<'a> {
    pub fn new(arguments: Vec<Json>, rank: usize, variables: &'a mut Variables) -> Self {
        let rest = arguments.into_iter();
        Self { rank, rest, variables }
    }

    /// A moved tensor leaves the variables, so that Burn may find itself the only owner.
    pub fn value(&mut self) -> Box<dyn Value> {
        let operand = self.json();
        match (operand["move"].as_str(), operand["clone"].as_str()) {
            (Some(name), _) => self.variables.remove(name).expect("a live variable"),
            (_, Some(name)) => self.variables[name].share(),
            _ => panic!("{operand} is no tensor"),
        }
    }

    pub fn tensor<const D: usize, K: Kind>(&mut self) -> Tensor<D, K> {
        let value: Box<dyn Any> = self.value();
        *value.downcast().expect("a tensor of another rank or kind")
    }

    pub fn optional<const D: usize, K: Kind>(&mut self) -> Option<Tensor<D, K>> {
        if self.rest.as_slice().first().is_some_and(Json::is_null) {
            self.json();
            return None;
        }
        Some(self.tensor())
    }

    /// `first`, then all the remaining arguments.
    pub fn list<const D: usize, K: Kind>(&mut self, first: Tensor<D, K>) -> Vec<Tensor<D, K>> {
        let rest = (0..self.rest.len()).map(|_| self.tensor());
        std::iter::once(first).chain(rest).collect()
    }

    pub fn scalar<K: Kind>(&mut self) -> K::Scalar {
        K::scalar(&self.json())
    }

    pub fn real(&mut self) -> f64 {
        read_float(&self.json())
    }

    pub fn axis(&mut self) -> Axis {
        self.get()
    }

    pub fn array<T: DeserializeOwned, const N: usize>(&mut self) -> [T; N] {
        let items = self.get::<Vec<T>>().try_into();
        items.unwrap_or_else(|_| panic!("a list of {N} items is wanted"))
    }

    pub fn get<T: DeserializeOwned>(&mut self) -> T {
        serde_json::from_value(self.json()).expect("an argument of another type")
    }

    fn json(&mut self) -> Json {
        self.rest.next().expect("too few arguments")
    }
}
