"""Publishing a saved model on the Hub, with a model card."""

from pathlib import Path

from huggingface_hub import HfApi, ModelCardData

from ssae.console import log
from ssae.errors import SSAEError, first_line
from ssae.sae.checkpoint import SavedModel
from ssae.sae.folders import CARD


def push(saved: SavedModel, features: int, repo_id: str, private: bool | None, token: str | None) -> str:
    """Upload all of the folder of `saved`, which is a scratch copy, and return the repository's URL."""
    if Path(saved.config.backbone).is_absolute():
        log.warning("The backbone is a local folder. Others will need a copy of it, and --backbone.")
    card = saved.folder / CARD
    text = card.read_text(encoding="utf-8") if card.exists() else _description(saved, features, repo_id)
    card.write_text(text if text.startswith("---") else _with_header(saved, text), encoding="utf-8")
    try:
        api = HfApi(token=token)
        url = api.create_repo(repo_id, private=private, exist_ok=True)
        if api.file_exists(url.repo_id, CARD):
            card.unlink()  # The card there may have been edited.
        api.upload_folder(repo_id=url.repo_id, folder_path=saved.folder, commit_message="Upload an SSAE")
    except Exception as error:  # The Hub client's HTTP errors and its other errors share no base class.
        raise SSAEError(f"The upload to {repo_id} failed: {first_line(error)}") from error
    return str(url)


def _with_header(saved: SavedModel, text: str) -> str:
    backbone = saved.config.backbone
    header = ModelCardData(
        library_name="ssae",
        base_model=None if Path(backbone).is_absolute() else backbone,
        tags=["sparse-autoencoder", "interpretability"],
    )
    return f"---\n{header.to_yaml()}\n---\n\n{text}"


def _description(saved: SavedModel, features: int, repo_id: str) -> str:
    backbone = Path(saved.config.backbone)
    validation = saved.provenance.get("summary", {}).get("validation") or {}
    table = "".join(f"| `{name}` | {value:.3f} |\n" for name, value in validation.items())
    return (
        f"# {repo_id}\n\n"
        f"A step-level sparse autoencoder with {features:,} features: the `{saved.config.recipe}` recipe "
        f"on {backbone.name if backbone.is_absolute() else saved.config.backbone}.\n\n"
        f'```python\nfrom ssae import SSAE\n\nmodel = SSAE.from_pretrained("{repo_id}")\n```\n'
        + (f"\n| On validation questions | |\n| --- | --- |\n{table}" if table else "")
    )
