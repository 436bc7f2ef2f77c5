"""Publishing a saved model on the Hub, with a model card."""

import tempfile
from pathlib import Path

from huggingface_hub import HfApi, ModelCardData

from ssae.console import log
from ssae.errors import SSAEError, first_line, flag
from ssae.sae.checkpoint import SavedModel
from ssae.sae.folders import CARD
from ssae.sae.redaction import copy_redacted, without_folder

_REDACTED = """
## What is left out

No file quotes the traces that this model learned from. So its explanation, if it has one, lacks examples,
patterns and the labels of content features: `ssae explain` finds them on your own traces. Its checker, if it
has one, lacks its vocabulary, and cannot tell that a trace is in another language or on another subject.
"""


def push(
    saved: SavedModel,
    features: int,
    repo_id: str,
    private: bool | None,
    token: str | None,
    include_text: bool = False,
) -> str:
    """Upload the folder of `saved`, which is a scratch copy, and return the repository's URL."""
    if Path(saved.config.backbone).is_absolute():
        log.warning(
            "The backbone is a local folder. Loading the upload will need a copy of it, and "
            f"{flag('backbone')}."
        )
    card = saved.folder / CARD
    text = card.read_text(encoding="utf-8") if card.exists() else _description(saved, features, repo_id)
    if not text.startswith("---"):
        text = _with_header(saved, text)
    if not include_text and _REDACTED not in text:
        text += _REDACTED
    card.write_text(text, encoding="utf-8")

    is_private = private is not False
    if include_text:
        return _upload(saved.folder, repo_id, is_private, token)
    log.info("What quotes your traces is left out. To upload it too, give include_text=True.")
    with tempfile.TemporaryDirectory() as redacted:
        copy_redacted(saved.folder, Path(redacted))
        return _upload(Path(redacted), repo_id, is_private, token)


def _upload(folder: Path, repo_id: str, private: bool, token: str | None) -> str:
    try:
        api = HfApi(token=token)
        url = api.create_repo(repo_id, private=private, exist_ok=True)
        # Creating leaves a repository that exists as it is.
        if private and not api.repo_info(url.repo_id).private:
            raise SSAEError(
                "It exists and is public, so nothing was sent. To publish there, give private=False."
            )
        if api.file_exists(url.repo_id, CARD):
            (folder / CARD).unlink()  # The card there may have been edited.
        api.upload_folder(repo_id=url.repo_id, folder_path=folder, commit_message="Upload an SSAE")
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
    validation = saved.provenance.get("summary", {}).get("validation") or {}
    table = "".join(f"| `{name}` | {value:.3f} |\n" for name, value in validation.items())
    return (
        f"# {repo_id}\n\n"
        f"A step-level sparse autoencoder with {features:,} features: "
        f"the `{saved.config.architecture}` architecture "
        f"on {without_folder(saved.config.backbone)}.\n\n"
        f'```python\nfrom ssae import SSAE\n\nmodel = SSAE.from_pretrained("{repo_id}")\n```\n'
        + (f"\n| On validation questions | |\n| --- | --- |\n{table}" if table else "")
    )
