"""The architectures that windows are cut from, with random weights. A window is named after the first that has it."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from benchmarks.libraries import library_folder

from fuzz.eager.models import FlatModule

sys.path.append(str(library_folder()))

Build = Callable[[], FlatModule]

_TORCHVISION = """
    resnet18 mobilenet_v2 mobilenet_v3_small efficientnet_b0 shufflenet_v2_x0_5 squeezenet1_1 densenet121 googlenet
    regnet_y_400mf convnext_tiny swin_t swin_v2_t lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large
"""
_DETECTORS = "ssdlite320_mobilenet_v3_large fasterrcnn_mobilenet_v3_large_320_fpn"
_TIMM = """
    vit_tiny_patch16_224 deit_tiny_distilled_patch16_224 fastvit_t8 mobileone_s0 mobilevit_xxs mobilevitv2_050
    mobilenetv4_hybrid_medium tf_efficientnet_lite0 convnextv2_atto efficientformerv2_s0 efficientvit_b0 efficientvit_m0
    edgenext_xx_small repvit_m0_9 ghostnetv2_100 levit_128s poolformer_s12 xcit_nano_12_p16_224 pit_ti_224
    coat_lite_tiny pvt_v2_b0 eva02_tiny_patch14_224 cait_xxs24_224 crossvit_tiny_240 convit_tiny resmlp_12_224
    gmlp_ti16_224 maxvit_pico_rw_256 nf_regnet_b0 resnest14d skresnet18 lambda_resnet26t gcresnext26ts mixnet_s
    rexnet_100 hrnet_w18_small starnet_s050 swiftformer_xs mambaout_femto resnetblur18 test_nfnet
"""
_TEXT = """
    bert distilbert gpt2 llama qwen3 gemma2 phi3 mistral roberta mobilebert deberta-v2 mpnet modernbert albert gpt_neox
    gptj bloom opt falcon mpt cohere olmo2 roformer convbert squeezebert xlnet mamba rwkv lfm2 clip_text_model
"""
_TEXT_TO_TEXT = "t5 bart marian"
_IMAGES = "vit dinov2 clip_vision_model siglip_vision_model beit segformer yolos glpn depth_anything vitdet"
_SOUND = "wav2vec2 wavlm wav2vec2-conformer sew"

#: Fewer and narrower layers have the same steps. A model ignores the keys that it does not have.
_SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 192,
    "num_attention_heads": 6,
    "intermediate_size": 320,
}
_SMALL_TEXT = _SMALL | {"vocab_size": 500, "pad_token_id": 0, "use_cache": False}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 32}
_TWO_STACKS = {"decoder_layers": 1, "decoder_attention_heads": 6, "decoder_start_token_id": 0}
_STAGED = {"depths": [1, 1, 1, 1]}
_OWN_KEYS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("llama", "qwen3", "mistral", "cohere"), _GROUPED),
    **dict.fromkeys(("bart", "marian"), _TWO_STACKS),
    "gemma2": _GROUPED | {"attn_implementation": "eager"},
    "lfm2": {"num_key_value_heads": 2, "full_attn_idxs": [1]},
    "mobilebert": {"num_attention_heads": 4},
    "gptj": {"rotary_dim": 16},
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "squeezebert": {"embedding_size": 192},
    "xlnet": {"d_model": 192, "n_head": 6, "d_head": 32},
    "t5": {"num_decoder_layers": 1, "feed_forward_proj": "gated-gelu"},
    "distilbert": {"attn_implementation": "eager"},
    "beit": {"use_relative_position_bias": True},
    "yolos": {"image_size": [96, 160]},
    "vitdet": {"use_relative_position_embeddings": True, "window_size": 4, "window_block_indices": [0]},
}


def architectures() -> Iterator[tuple[str, Build]]:
    """Yields each architecture's name, as `library/model`, and the function that builds it."""
    builders = {
        "torchvision": {_TORCHVISION: _torchvision, _DETECTORS: _detector, "raft_small": _flow, "s3d": _video},
        "transformers": {_TEXT: _text, _TEXT_TO_TEXT: _text, _IMAGES: _images, _SOUND: _sound, "whisper": _whisper},
        "timm": {_TIMM: _timm},
    }
    for library, kinds in builders.items():
        for names, build in kinds.items():
            yield from ((f"{library}/{name}", functools.partial(build, name)) for name in names.split())


def _called(model: torch.nn.Module, *args: Any, **kwargs: Any) -> FlatModule:
    """Adds noise to parameters that start as all ones or zeros, which would look like constants of the model."""
    statistics = [buffer for name, buffer in model.named_buffers() if name.endswith(("running_mean", "running_var"))]
    with torch.no_grad():
        for tensor in [*model.parameters(), *statistics]:
            if tensor.numel() and tensor.min() == tensor.max():
                tensor.add_(torch.empty_like(tensor).uniform_(-0.25, 0.25))
    return FlatModule(model.eval().requires_grad_(False), args, kwargs)


def _torchvision(name: str) -> FlatModule:
    from torchvision.models import get_model

    own = {"weights_backbone": None} if "_large" in name else {"init_weights": False} if name == "googlenet" else {}
    return _called(get_model(name, **own), torch.randn(1, 3, 160, 160))


def _detector(name: str) -> FlatModule:
    from torchvision.models import get_model

    return _called(get_model(name, weights_backbone=None, num_classes=3), [torch.rand(3, 200, 240)])


def _flow(name: str) -> FlatModule:
    from torchvision.models import get_model

    return _called(get_model(name), torch.randn(1, 3, 128, 160), torch.randn(1, 3, 128, 160), num_flow_updates=1)


def _video(name: str) -> FlatModule:
    from torchvision.models import get_model

    return _called(get_model(name).features[:7], torch.randn(1, 3, 10, 96, 96))


def _timm(name: str) -> FlatModule:
    import timm

    model = timm.create_model(name)
    settings = model.pretrained_cfg
    return _called(
        model, torch.randn(1, *settings["input_size"] if settings.get("fixed_input_size") else (3, 160, 160))
    )


def _transformer(name: str, small: dict[str, Any], head: str = "AutoModel") -> torch.nn.Module:
    import transformers

    transformers.logging.set_verbosity_error()
    keys = _STAGED if name in ("segformer", "glpn") else small | _OWN_KEYS.get(name, {})
    config = transformers.AutoConfig.for_model(name, **keys)
    return getattr(transformers, head).from_config(config)


def _text(name: str) -> FlatModule:
    ids, padded = torch.randint(3, 400, (1, 11)), (torch.arange(11) < 9).long()[None]
    decoder = {"decoder_input_ids": ids[:, :5]} if name in _TEXT_TO_TEXT.split() else {}
    return _called(_transformer(name, _SMALL_TEXT), input_ids=ids, attention_mask=padded, **decoder)


def _images(name: str) -> FlatModule:
    head = "AutoModelForDepthEstimation" if name in ("glpn", "depth_anything") else "AutoModel"
    side = 154 if name in ("dinov2", "depth_anything") else 224
    return _called(_transformer(name, _SMALL, head), pixel_values=torch.randn(1, 3, side, side))


def _sound(name: str) -> FlatModule:
    heard = (torch.arange(4000) < 3000).long()[None]
    return _called(_transformer(name, _SMALL), input_values=torch.randn(1, 4000), attention_mask=heard)


def _whisper(name: str) -> FlatModule:
    model = _transformer(name, _SMALL_TEXT | _TWO_STACKS | {"max_source_positions": 50})
    return _called(model, input_features=torch.randn(1, 80, 100), decoder_input_ids=torch.randint(3, 400, (1, 5)))
