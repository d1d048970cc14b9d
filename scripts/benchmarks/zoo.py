"""Real architectures, as `fuzz reduce` takes them."""

import sys
from collections.abc import Callable
from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch import nn

from benchmarks.libraries import library_folder

sys.path.append(str(library_folder()))

Built = tuple[nn.Module, tuple[torch.Tensor, ...], dict[str, Any]]
IOS17 = {"minimum_deployment_target": ct.target.iOS17}
IOS18 = {"minimum_deployment_target": ct.target.iOS18}
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Picking(nn.Module):
    """Calls a model by keyword, and gives one of its outputs."""

    def __init__(self, model: nn.Module, output: str, *keywords: str) -> None:
        super().__init__()
        self.inner, self.output, self.keywords = model, output, keywords
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.inner(**dict(zip(self.keywords, inputs, strict=True)))[self.output]


def _settled(model: nn.Module, *shape: int) -> nn.Module:
    """Sets each batch norm's statistics from one batch. With fresh ones, random weights let the signal die out."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(shape))
    return model.eval()


def resnet18() -> Built:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), (torch.randn(1, 3, 224, 224),), {}


def mobilenet_v3_from_an_image() -> Built:
    from torchvision.models import mobilenet_v3_small

    image = ct.ImageType("image", (1, 3, 160, 160), scale=1 / 58, bias=[-2.1, -2.0, -1.8])
    return _settled(mobilenet_v3_small(), 4, 3, 160, 160), (torch.randn(1, 3, 160, 160),), {"inputs": [image]}


def squeezenet_flexible() -> Built:
    from torchvision.models import squeezenet1_1

    shape = (1, 3, ct.RangeDim(64, 256, default=128), ct.RangeDim(64, 256, default=128))
    return squeezenet1_1().eval(), (torch.randn(1, 3, 128, 128),), IOS17 | {"inputs": [ct.TensorType("x", shape)]}


def shufflenet_int8() -> Built:
    import coremltools.optimize.coreml as cto
    from torchvision.models import shufflenet_v2_x0_5

    config = cto.OptimizationConfig(cto.OpLinearQuantizerConfig(mode="linear_symmetric"))
    after = {"after": lambda model: cto.linear_quantize_weights(model, config)}
    return _settled(shufflenet_v2_x0_5(), 4, 3, 128, 128), (torch.randn(1, 3, 128, 128),), IOS17 | after


def vit_tiny() -> Built:
    import timm

    return timm.create_model("vit_tiny_patch16_224", img_size=128).eval(), (torch.randn(1, 3, 128, 128),), IOS17


def convnext_enumerated() -> Built:
    import timm

    shapes = ct.EnumeratedShapes([(1, 3, 96, 96), (1, 3, 128, 160)])
    model = timm.create_model("convnext_atto", ls_init_value=None).eval()
    return model, (torch.randn(1, 3, 96, 96),), IOS17 | {"inputs": [ct.TensorType("x", shapes)]}


def whisper_encoder() -> Built:
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Picking(encoder, "last_hidden_state", "input_features"), (torch.randn(1, 80, 3000) / 2,), IOS17


def wav2vec2() -> Built:
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    config = Wav2Vec2Config(hidden_size=192, num_hidden_layers=4, intermediate_size=768, conv_dim=(128,) * 7)
    return Picking(Wav2Vec2ForCTC(config), "logits", "input_values"), (torch.randn(1, 16000),), IOS17


def minilm_flexible() -> Built:
    """Its embeddings and layers, without the code that builds a mask, which coremltools 9.0 cannot convert."""
    from transformers import AutoModel

    class Encoder(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            bert = AutoModel.from_pretrained(_MINILM)
            self.embeddings, self.encoder = bert.embeddings, bert.encoder

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            hidden = self.embeddings(ids, token_type_ids=torch.zeros_like(ids))
            return self.encoder(hidden).last_hidden_state

    ids = ct.TensorType("ids", (1, ct.RangeDim(2, 128, default=16)), dtype=np.int32)
    return Encoder().eval(), (torch.randint(1000, 20000, (1, 16)),), IOS17 | {"inputs": [ids]}


def gpt2_with_a_cache() -> Built:
    """GPT-2's own layers, a token a call, with a sliding window of keys and values as state."""
    from transformers import GPT2Config, GPT2Model

    layers, heads, width, window = 4, 4, 128, 8

    class Decoder(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            config = GPT2Config(n_layer=layers, n_head=heads, n_embd=width, vocab_size=1000, initializer_range=0.05)
            self.gpt: Any = GPT2Model(config)
            self.cache: torch.Tensor
            self.register_buffer("cache", torch.zeros(layers, 2 * heads, window, width // heads))

        def forward(self, token: torch.Tensor) -> torch.Tensor:
            x = self.gpt.wte(token)
            for index, block in enumerate(self.gpt.h):
                parts = block.attn.c_attn(block.ln_1(x)).view(3 * heads, 1, -1)
                kept = torch.cat([self.cache[index, :, 1:], parts[heads:]], 1)
                self.cache[index : index + 1] = kept[None]
                seen = nn.functional.scaled_dot_product_attention(parts[:heads], kept[:heads], kept[heads:])
                x = x + block.attn.c_proj(seen.reshape(1, 1, width))
                x = x + block.mlp(block.ln_2(x))
            return self.gpt.ln_f(x) @ self.gpt.wte.weight.T

    model = Decoder().eval()
    states = [ct.StateType(ct.TensorType(shape=model.cache.shape, dtype=np.float16), name="cache")]
    return model, (torch.tensor([[17]]),), IOS18 | {"states": states}


def minilm() -> Built:
    from transformers import AutoModel

    model = Picking(AutoModel.from_pretrained(_MINILM), "last_hidden_state", "input_ids", "attention_mask")
    return model, (torch.randint(1000, 20000, (1, 16)), (torch.arange(16) < 12).long()[None]), IOS17


def dinov2() -> Built:
    from transformers import AutoModel

    model = Picking(AutoModel.from_pretrained("facebook/dinov2-small"), "last_hidden_state", "pixel_values")
    return model, (torch.randn(1, 3, 224, 224),), IOS17


def smollm2() -> Built:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
    model.config.use_cache = False
    return (
        Picking(model, "logits", "input_ids", "attention_mask"),
        (torch.randint(1000, 20000, (1, 16)), torch.ones(1, 16).long()),
        IOS17,
    )


def distilbert() -> Built:
    from transformers import AutoModel

    bert = AutoModel.from_pretrained("distilbert/distilbert-base-uncased")
    model = Picking(bert, "last_hidden_state", "input_ids", "attention_mask")
    return model, (torch.randint(1000, 20000, (1, 16)), (torch.arange(16) < 12).long()[None]), IOS17


def t5_encoder() -> Built:
    from transformers import T5EncoderModel

    encoder = T5EncoderModel.from_pretrained("google-t5/t5-small")
    model = Picking(encoder, "last_hidden_state", "input_ids", "attention_mask")
    return model, (torch.randint(1000, 20000, (1, 16)), (torch.arange(16) < 12).long()[None]), IOS17


def resnet50() -> Built:
    import timm

    return timm.create_model("resnet50.a1_in1k", pretrained=True).eval(), (torch.randn(1, 3, 160, 160),), IOS17


def vit_base() -> Built:
    from transformers import ViTForImageClassification

    model = Picking(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"), "logits", "pixel_values")
    return model, (torch.rand(1, 3, 224, 224) * 2 - 1,), IOS17


def _on_text(model: nn.Module, allowed: torch.Tensor) -> Built:
    """It takes a finished mask to add to the scores: coremltools 9.0 cannot convert the code that builds one."""
    mask = torch.where(allowed, 0.0, -1e4).expand(1, 1, 16, 16).contiguous()
    return Picking(model, "logits", "input_ids", "attention_mask"), (torch.randint(1000, 20000, (1, 16)), mask), IOS17


def distilbert_sentiment() -> Built:
    from transformers import AutoModelForSequenceClassification

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return _on_text(AutoModelForSequenceClassification.from_pretrained(name), torch.arange(16) < 12)


def minilm_reranker() -> Built:
    from transformers import AutoModelForSequenceClassification

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    return _on_text(AutoModelForSequenceClassification.from_pretrained(name), torch.arange(16) < 12)


def distilgpt2() -> Built:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return _on_text(model, torch.ones(16, 16).tril().bool())


#: The models that coremltools 9.0 converts.
CONVERTING: list[Callable[[], Built]] = [
    resnet18,
    mobilenet_v3_from_an_image,
    squeezenet_flexible,
    shufflenet_int8,
    vit_tiny,
    convnext_enumerated,
    whisper_encoder,
    wav2vec2,
    minilm_flexible,
    gpt2_with_a_cache,
    resnet50,
    vit_base,
    distilbert_sentiment,
    minilm_reranker,
    distilgpt2,
]
