"""Writing and reading packages independently of the code under test."""

import json
import zipfile

TIMESTAMP = "2026-03-15T10:30:00Z"
MANIFEST = {
    "spec": "0.1.0",
    "min_reader": "0.1.0",
    "id": "trip",
    "title": "Trip",
    "created_at": TIMESTAMP,
    "updated_at": TIMESTAMP,
    "mode": "open",
}


def build_item(content, type="fact", id="m_001", **metadata):
    dates = {"created_at": TIMESTAMP, "updated_at": TIMESTAMP}
    return {"id": id, "type": type, "content": content, "metadata": metadata or None, **dates}


def write_package(path, memories, **manifest):
    contents = json.dumps({"entities": [{"id": "e"}], "memories": memories, "config": {}}, indent=1)
    return write_raw_package(path, contents, json.dumps(MANIFEST | manifest))


def write_raw_package(path, contents, manifest=None):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", manifest or json.dumps(MANIFEST))
        archive.writestr("silo.json", contents)
    return path


def read_package(path):
    with zipfile.ZipFile(path) as archive:
        return [json.loads(archive.read(name)) for name in ("manifest.json", "silo.json")]
