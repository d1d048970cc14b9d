"""The OpInfos that are not recorded, as patterns for their names, each with its reason."""

import fnmatch

LEFT_OUT = {
    "its result is random": """
        bernoulli cauchy exponential geometric log_normal multinomial normal* rand* uniform *_lowrank *dropout*
        *.fractional_max_pool* *.rrelu
    """,
    "its result depends on the memory under a tensor": "*empty* as_strided* resize_*",
    "its result is one of several that are right": """
        index_put *.max_unpool* mode nanmedian put scatter unique unique_consecutive
        geqrf lu* ormqr qr svd linalg.eig* linalg.householder_product linalg.ldl* linalg.lstsq* linalg.lu* linalg.qr
        linalg.svd*
    """,
    "its error grows with a matrix's condition, which the oracle does not bound": """
        cholesky* logdet matrix_exp norm.nuc pinverse triangular_solve linalg.cholesky* linalg.cond linalg.det
        linalg.inv* linalg.matrix_norm linalg.matrix_power linalg.matrix_rank* linalg.norm* linalg.pinv* linalg.slogdet
        linalg.solve* linalg.tensor*
    """,
    "its result is defined by the bits of one float type": "frexp hash_tensor nextafter",
    "only training calls it": "*_backward* *_loss *cross_entropy* *.kl_div",
    "it is a special function or a statistic that shipped networks do without": """
        special.* *gamma* i0 gcd lcm hist* *quantile corrcoef cov gradient *trapz *trapezoid combinations
        linalg.vander signal.*
    """,
    "it is torch's own plumbing, a prototype, or not for dense CPU tensors": """
        _[!_]* torch.* native_* *_copy unsafe_* masked.* *sparse* jiterator_* *.triton_optimized *.without_cudnn
    """,
}
_KEPT = frozenset({"index_copy", "_upsample_bilinear2d_aa"})  # caches and resizes call these


def is_left_out(name: str) -> bool:
    patterns = (pattern for patterns in LEFT_OUT.values() for pattern in patterns.split())
    return name not in _KEPT and any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
