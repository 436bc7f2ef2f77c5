"""Rows from a data set on the Hugging Face Hub, streamed."""

from collections.abc import Iterator

from ssae.errors import SSAEError, flag, missing_extra
from ssae.traces.files.objects import chosen_split
from ssae.traces.files.rows import Notice, Row
from ssae.traces.options import ReadOptions


def hub_rows(name: str, options: ReadOptions, notice: Notice) -> Iterator[Row]:
    """The rows of one split of the data set `name`."""
    options.report_unused(notice, "rows_field", "text_encoding")
    try:
        import datasets
    except ImportError:
        raise missing_extra("hub", "There is no such file, and reading from the Hub") from None
    try:
        splits = datasets.load_dataset(name, options.hub_config, streaming=True)
        split = chosen_split(splits, options)
        for number, record in enumerate(splits[split], 1):
            yield Row(f"row {number} of {split}", record)
    except SSAEError:
        raise
    except Exception as error:  # `datasets` passes on those of its HTTP client, fsspec and Arrow.
        cause = " ".join(str(error).partition("Example of usage")[0].split())[:500]
        if isinstance(error, ValueError) and "config" in cause.lower():
            raise SSAEError(f"{cause} Name a config with {flag('hub_config')}.") from None
        raise SSAEError(
            f"There is no such file, and reading it as a Hub data set failed: {cause} "
            "Check the name and the connection; a private or gated data set needs `hf auth login`."
        ) from None
