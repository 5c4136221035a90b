"""Models that load and run in well under a millisecond, for tests that do so thousands of times."""

from support.tiny_models import gemma2, lfm2, llama

NARROW = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_key_value_heads": 1}


def narrow_models():
    """One for each kind of memory: paged, windowed and recurrent."""
    return [
        llama(**NARROW, num_hidden_layers=1),
        gemma2(**NARROW, head_dim=4, sliding_window=20),
        lfm2(**NARROW, num_hidden_layers=2, layer_types=["conv", "full_attention"]),
    ]
