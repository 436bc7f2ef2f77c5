"""Reading a report without a browser."""

import base64
import gzip
import json
import re


def data_of(path):
    packed = re.search(r'type="application/gzip">([^<]*)<', path.read_text(encoding="utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))
