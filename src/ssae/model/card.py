"""The model card that goes to the Hub."""

from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from ssae.model.config import ModelConfig


def model_card(repo_id: str, config: ModelConfig, features: int, provenance: dict[str, Any]) -> str:
    local = Path(config.backbone).is_absolute()
    header = ModelCardData(
        library_name="ssae",
        base_model=None if local else config.backbone,
        tags=["sparse-autoencoder", "interpretability"],
    )
    backbone = Path(config.backbone).name if local else config.backbone
    validation = provenance.get("summary", {}).get("validation") or {}
    table = "".join(f"| `{name}` | {value:.3f} |\n" for name, value in validation.items())
    return (
        f"---\n{header.to_yaml()}\n---\n\n# {repo_id}\n\n"
        f"A step-level sparse autoencoder with {features:,} features: the `{config.recipe}` recipe "
        f"on {backbone}.\n\n"
        f'```python\nfrom ssae import SSAE\n\nmodel = SSAE.from_pretrained("{repo_id}")\n```\n'
        + (f"\n| On validation questions | |\n| --- | --- |\n{table}" if table else "")
    )
