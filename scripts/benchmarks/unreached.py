NOT_TENSOR_OPS: dict[str, str] = {}
