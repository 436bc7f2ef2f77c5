"""Write the files that are generated from the source. `make reference` runs this."""

from pathlib import Path

from declarations import declarations
from reference_pages import api_page, commands_page

ROOT = Path(__file__).resolve().parents[1]
GENERATED = {
    "src/ssae/keywords.py": declarations,
    "docs/reference/api.md": api_page,
    "docs/reference/commands.md": commands_page,
}

if __name__ == "__main__":
    for name, text in GENERATED.items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_text(text(), encoding="utf-8", newline="\n")
