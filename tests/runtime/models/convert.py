"""Runs llama.cpp's converter on tiny folders, less their tokenizers: it takes only those of published models.

python convert.py CONVERT_HF_TO_GGUF [--FLAG...] FOLDER...
"""

import json
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    flags = [argument for argument in sys.argv[1:] if argument.startswith("--")]
    script, *folders = (Path(argument).resolve() for argument in sys.argv[1:] if argument not in flags)
    sys.path.insert(0, str(script.parent))
    converter = runpy.run_path(str(script))["main"]
    find_class = converter.__globals__["get_model_class"]

    def without_tokenizer(*arguments, **options):
        found = find_class(*arguments, **options)
        found.set_vocab = lambda self: None
        found.no_mtp = False  # --no-mtp would otherwise outlast its folder
        return found

    base = converter.__globals__["ModelBase"]
    read_config = base.load_hparams

    def with_rotary_pct(*arguments, **options):
        """The converter asks GPT-NeoX for a key that transformers 5 renames while reading the config for it."""
        read = read_config(*arguments, **options)
        if read["model_type"] == "gpt_neox":
            read["rotary_pct"] = read["rope_parameters"]["partial_rotary_factor"]
        return read

    converter.__globals__["get_model_class"] = without_tokenizer
    base.load_hparams = staticmethod(with_rotary_pct)
    for folder in folders:
        config = json.loads((folder / "config.json").read_text())
        bare = config["model_type"].startswith("qwen3_5") and "mtp_num_hidden_layers" not in config
        sys.argv[1:] = [
            str(folder),
            "--outtype",
            "f32",
            "--outfile",
            f"{folder}.gguf",
            *flags,
            *["--no-mtp"] * bare,
        ]
        converter()
